#include "tile/tile_ir.h"

#include <algorithm>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "support/integer.h"
#include "support/interruption.h"
#include "support/overloaded.h"
#include "tile/names.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

template <typename Block, typename Statement>
std::vector<Block*> inner_blocks(Statement& statement) {
  if (auto* loop = std::get_if<TileLoop>(&statement.node)) return {&loop->body};
  if (auto* branch = std::get_if<TileBranch>(&statement.node)) return {&branch->then_body, &branch->else_body};
  return {};
}

}  // namespace

Axis make_axis(std::string name, const Expr& extent, AxisKind kind, std::vector<int64_t> extents) {
  Axis axis{.name = std::move(name), .extent = simplify(extent), .extents = std::move(extents), .kind = kind};
  if (const std::optional<int64_t> known = as_integer(axis.extent)) axis.extents = {*known};
  std::ranges::sort(axis.extents, std::greater<>());
  axis.extents.erase(std::unique(axis.extents.begin(), axis.extents.end()), axis.extents.end());
  if (axis.is_constant()) axis.extent = index_constant(axis.extents.front());
  axis.origin = index_constant(0);
  axis.whole = axis.is_constant() ? axis.extents.front() : 0;
  axis.index =
      make_var(axis.name, ScalarType::I64, index_range(index_constant(0), index_constant(axis.largest_extent())));
  return axis;
}

Reduction plain_reduction(ReduceKind kind, ScalarType type) {
  const Var total = make_var("total", type);
  return {.kind = kind, .total = total, .finish = total, .first = bool_constant(true), .last = bool_constant(true)};
}

std::vector<Expr> expressions_of(const TileOp& op) {
  if (op.reduction) return {op.target, op.value, op.reduction->finish};
  return {op.target, op.value};
}

std::vector<Expr> loads_of(const TileOp& op) {
  std::vector<Expr> loads = collect(op.value, Op::Load);
  const auto add = [&](const Expr& root) {
    const std::vector<Expr> more = collect(root, Op::Load);
    if (more.empty()) return;
    const ExprSet seen(loads.begin(), loads.end());
    std::ranges::copy_if(more, std::back_inserter(loads), [&](const Expr& access) { return !seen.contains(access); });
  };
  if (op.reduction) add(op.reduction->finish);
  std::ranges::for_each(op.target->operands, add);
  return loads;
}

std::vector<Expr> touched_by(const TileOp& op) {
  std::vector<Expr> accesses = loads_of(op);
  if (std::ranges::find(accesses, op.target) == accesses.end()) accesses.push_back(op.target);
  return accesses;
}

bool uses_inner_value(const TileOp& op, const Expr& part) {
  const auto binds_one = [&](const Expr& root) {
    return std::ranges::any_of(collect(root, Op::Reduce),
                               [&](const Expr& reduction) { return uses(part, reduction[0]); });
  };
  return (op.reduction && uses(part, op.reduction->total)) || std::ranges::any_of(expressions_of(op), binds_one);
}

void transform_expressions(TileOp& op, const std::function<Expr(const Expr&)>& transform) {
  op.target = transform(op.target);
  op.value = transform(op.value);
  if (op.reduction) op.reduction->finish = transform(op.reduction->finish);
  for (Prefetch& prefetch : op.prefetches) prefetch.access = transform(prefetch.access);
  for (SourceIndex& index : op.indices) index.value = transform(index.value);
}

void substitute_in(TileOp& op, const ExprMap<Expr>& replacements) {
  transform_expressions(op, [&](const Expr& expr) { return substitute_and_simplify(expr, replacements); });
}

void renew_axes(TileOp& op) {
  NameSupply names;
  ExprMap<Expr> renewed;
  for (Axis& axis : op.axes) {
    const Var old_index = axis.index;
    axis = make_axis(names.claim(axis.name), axis.extent, axis.kind, axis.extents);
    renewed[old_index] = axis.index;
  }
  substitute_in(op, renewed);
}

int64_t point_count(const TileOp& op, std::optional<AxisKind> kind) {
  int64_t count = 1;
  for (const Axis& axis : op.axes) {
    if (!kind || axis.kind == kind) count = saturating_mul(count, std::max<int64_t>(usual_extent(axis), 0));
  }
  return count;
}

std::vector<const TileBlock*> blocks_of(const TileStatement& statement) {
  return inner_blocks<const TileBlock>(statement);
}

std::vector<TileBlock*> blocks_of(TileStatement& statement) { return inner_blocks<TileBlock>(statement); }

void for_each_statement(const TileStatement& statement, const std::function<void(const TileStatement&)>& action) {
  action(statement);
  // Not by `blocks_of`, which allocates.
  const auto enter = [&](const TileBlock& block) {
    for (const TileStatement& inner : block.statements) for_each_statement(inner, action);
  };
  if (const auto* loop = std::get_if<TileLoop>(&statement.node)) enter(loop->body);
  if (const auto* branch = std::get_if<TileBranch>(&statement.node)) {
    enter(branch->then_body);
    enter(branch->else_body);
  }
}

void for_each_op(const TileStatement& statement, const std::function<void(const TileOp&)>& action) {
  // Every pass comes here often.
  stop_if_abandoned();
  for_each_statement(statement, [&](const TileStatement& inner) {
    if (const auto* op = std::get_if<TileOp>(&inner.node)) action(*op);
  });
}

bool has_parallel_loop(const TileStatement& root) {
  bool found = false;
  for_each_statement(root, [&](const TileStatement& statement) {
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    found = found || (loop != nullptr && loop->parallel);
  });
  return found;
}

std::vector<const TileLoop*> parallel_nest(const TileLoop& outermost) {
  std::vector<const TileLoop*> nest;
  for (const TileLoop* loop = &outermost; loop != nullptr && loop->parallel;) {
    nest.push_back(loop);
    loop = std::get_if<TileLoop>(&loop->body.statements.front().node);
  }
  return nest;
}

std::vector<Expr> accesses_of(const TileStatement& statement) {
  const Overloaded roots_of{[](const TileOp& op) { return expressions_of(op); },
                            [](const TileLoop& loop) { return std::vector{loop.begin, loop.end}; },
                            [](const TileBranch& branch) { return std::vector{branch.condition}; }};
  std::vector<Expr> accesses;
  for_each_statement(statement, [&](const TileStatement& inner) {
    for (const Expr& root : std::visit(roots_of, inner.node)) {
      std::ranges::copy(collect(root, Op::Load), std::back_inserter(accesses));
    }
  });
  return accesses;
}

}  // namespace tw
