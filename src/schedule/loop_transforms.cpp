#include <fmt/core.h>

#include <algorithm>

#include "expr/interval.h"
#include "expr/linear.h"
#include "expr/simplify.h"
#include "schedule/analysis/dependence.h"
#include "schedule/lookup.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "tile/access.h"
#include "tile/dataflow.h"
#include "tile/mentions.h"
#include "tile/names.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

constexpr int64_t kMostCarriedTurns = 65536;
constexpr int64_t kTurnsPerBlock = 4096;
/// A product with turns this deep is blocked as libraries block it, and its launch on a GPU must keep its form.
constexpr int64_t kShallowestProductTurn = 8;

std::vector<Expr> accesses_to(const TileOp& op, const Buffer& buffer) {
  if (!touches(op, buffer)) return {};
  std::vector<Expr> accesses = loads_of(op, buffer);
  if (op.target->buffer == buffer) accesses.push_back(op.target);
  return accesses;
}

void check_neighbours(const std::vector<Place>& places, const std::vector<const TileOp*>& ops,
                      const std::vector<const Axis*>& axes) {
  for (size_t i = 1; i < ops.size(); ++i) {
    if (places[i].block != places[0].block || places[i].position != places[0].position + i) {
      refuse(fmt::format("'{}' does not come right after '{}'", ops[i]->name, ops[i - 1]->name),
             "name neighbouring operations, in their order");
    }
    if (axes[i]->extent != axes[0]->extent) {
      refuse(fmt::format("{}.{} and {}.{} have different extents", ops[0]->name, axes[0]->name, ops[i]->name,
                         axes[i]->name),
             "choose axes of one extent, or split the last operation and put the others in its loop by `compute_at`");
    }
  }
}

/// Whether patterns alone show that no turn of a common loop depends on another.
bool has_separate_turns(const std::vector<const TileOp*>& ops, const std::vector<const Axis*>& axes) {
  std::vector<Var> indices;
  for (const Axis* axis : axes) {
    if (axis->kind != AxisKind::Parallel) return false;
    indices.push_back(axis->index);
  }
  return ops.size() == 1 || axes[0]->largest_extent() <= 1 || !find_conflict(ops, indices);
}

void check_common_order(const Place& first, const std::vector<const Axis*>& axes, int64_t size) {
  const auto is_reversed = [&](const TouchPair& pair) {
    const auto turn_of = [&](const Touch& touch) { return floor_div(axes[touch.path.front()]->index, size); };
    return both(pair.needs_order(), less(pair.at_second(turn_of(pair.second())), turn_of(pair.first())));
  };
  require_no_dependence(first, is_reversed, "one loop around these operations would change their order",
                        "split the last operation alone, and put the others in its loop by `compute_at`", axes.size());
}

void check_splittable(const TileOp& op, const Axis& axis) {
  if (axis.kind != AxisKind::Reduce) return;
  if (!can_carry_partials(op)) {
    refuse(fmt::format("'{}' cannot hold the partial results of {}.{}", op.target->buffer->name, op.name, axis.name),
           fmt::format("first write `cache_write {} as NAME`", op.name));
  }
  if (!is_sized(axis) && !only_adds_terms(op)) {
    refuse(fmt::format("{}.{} may be empty, so it cannot be split", op.name, axis.name),
           "choose an axis whose extent depends on sizes alone");
  }
}

/// A target that took too many partial sums one after another would lose the last of them to rounding. The coming
/// split then goes inside a loop of blocks, each with totals of its own.
void block_long_sum(TileProgram& program, const AxisName& name, int64_t size, const std::string& loop_name) {
  const Place place = find_op(program, name.op);
  const TileOp& op = place.op();
  const Axis& axis = op.axes[find_axis(op, name.axis)];
  if (axis.kind != AxisKind::Reduce || op.reduction->kind != ReduceKind::Sum || !is_float(op.value.type()) ||
      is_integer_constant(op.reduction->first, 0) || !can_carry_partials(op) ||
      !std::ranges::all_of(op.axes, is_sized) || (size >= kShallowestProductTurn && is_contraction(op))) {
    return;
  }
  // An open axis may be very long, and seldom is. It gets one level of blocks, short enough for a buffer to span.
  const bool is_open = has_open_size(axis.extent);
  if (is_open && size >= kTurnsPerBlock) return;
  const int64_t block = is_open ? std::min(kTurnsPerBlock, kLongestSpareSpan / size) : kTurnsPerBlock;
  const int64_t own_turns = ceil_div(axis.largest_extent(), size);
  int64_t turns = own_turns;
  for (const TileLoop* loop : place.loops) {
    if (uses(op.reduction->first, loop->index)) turns = saturating_mul(turns, loop->end->range.highest);
  }
  if (own_turns <= 1 || turns <= kMostCarriedTurns) return;
  NameSupply names = names_in(program);
  names.reserve(loop_name);
  const std::string totals = names.claim(name.op + "_totals");
  if (own_turns > kMostCarriedTurns) split(program, {name}, size * block, names.claim(name.axis + "_block"));
  cache_write(program, name.op, names_in(program).claim(totals));
}

/// Leaves the operation one turn's points of an axis.
void narrow_axis(TileOp& op, Axis& axis, const TileLoop& loop, int64_t size) {
  std::vector<int64_t> extents;
  for (const int64_t extent : axis.extents) {
    if (extent >= size) extents.push_back(size);
    if (extent % size != 0) extents.push_back(extent % size);
  }
  if (size == 1) extents = {1};
  const Expr rest = axis.extent - loop.index * size;
  Axis inner = make_axis(axis.name, has_open_size(rest) ? open_part(rest, size) : minimum(rest, index_constant(size)),
                         axis.kind, extents);
  inner.lanes = axis.lanes;
  inner.threads = axis.threads;
  inner.unroll = axis.unroll;
  inner.origin = simplify(axis.origin + loop.index * size);
  inner.whole = axis.whole;
  substitute_in(op, {{axis.index, loop.index * size + inner.index}});
  if (axis.kind == AxisKind::Reduce) {
    op.reduction->first = simplify(both(op.reduction->first, equal(loop.index, index_constant(0))));
    op.reduction->last = simplify(both(op.reduction->last, equal(loop.index, loop.end - 1)));
  }
  axis = inner;
}

/// The locals of `block` that the operations define and nothing else touches, each with its split dimension.
std::vector<std::pair<Buffer, size_t>> find_private_buffers(const Place& first, const std::vector<const TileOp*>& ops,
                                                            const std::vector<const Axis*>& axes) {
  if (axes[0]->kind != AxisKind::Parallel) return {};
  std::vector<Var> indices;
  indices.reserve(axes.size());
  for (const Axis* axis : axes) indices.push_back(axis->index);
  std::vector<std::pair<Buffer, size_t>> found;
  for (size_t i = 0; i + 1 < ops.size(); ++i) {
    const Buffer& buffer = ops[i]->target->buffer;
    const std::optional<size_t> dimension = shared_dimension(ops, indices, buffer);
    const bool is_new = std::ranges::find(found, buffer, &std::pair<Buffer, size_t>::first) == found.end();
    if (dimension && is_new && ops[i]->target[*dimension] == indices[i] &&
        std::ranges::count(first.block->locals, buffer) > 0)
      found.emplace_back(buffer, *dimension);
  }
  std::vector<Buffer> candidates(found.size());
  std::ranges::transform(found, candidates.begin(), &std::pair<Buffer, size_t>::first);
  for (size_t position = 0; position < first.block->statements.size() && !found.empty(); ++position) {
    const TileStatement& statement = first.block->statements[position];
    const bool is_own = position >= first.position && position < first.position + ops.size();
    if (!is_own && touches_any(statement, candidates))
      std::erase_if(found, [&](const auto& entry) { return touches(statement, entry.first); });
  }
  return found;
}

void shrink_into(TileLoop& loop, const Buffer& buffer, size_t dimension, int64_t size) {
  BufferNode node = *buffer;
  node.shape[dimension] = index_constant(std::min(size, node.shape[dimension]->range.highest));
  const Buffer part = make_buffer(std::move(node));
  loop.body.locals.push_back(part);
  const auto redirect = [&](const Expr& expr) {
    if (expr.op() != Op::Load || expr->buffer != buffer) return expr;
    std::vector<Expr> subscripts = expr->operands;
    subscripts[dimension] = simplify(subscripts[dimension] - loop.index * size);
    return load(part, std::move(subscripts), expr->loc);
  };
  for (TileStatement& statement : loop.body.statements) {
    transform_expressions(std::get<TileOp>(statement.node), [&](const Expr& root) { return rewrite(root, redirect); });
  }
}

}  // namespace

std::optional<size_t> shared_dimension(const std::vector<const TileOp*>& ops, const std::vector<Var>& axes,
                                       const Buffer& buffer) {
  for (size_t dimension = 0; dimension < buffer->shape.size(); ++dimension) {
    ExprSet origins;
    bool moves_otherwise = false;
    for (size_t i = 0; i < ops.size(); ++i) {
      for (const Expr& access : accesses_to(*ops[i], buffer)) {
        const Expr origin = to_expr(linear_form(access[dimension] - axes[i]));
        const auto moves_it = [&](const Axis& axis) { return uses(origin, axis.index); };
        moves_otherwise = moves_otherwise || contains(origin, Op::Load) || uses_inner_value(*ops[i], origin) ||
                          std::ranges::any_of(ops[i]->axes, moves_it);
        origins.insert(origin);
      }
    }
    if (origins.size() == 1 && !moves_otherwise) return dimension;
  }
  return std::nullopt;
}

Buffer find_conflict(const std::vector<const TileOp*>& ops, const std::vector<Var>& axes) {
  std::unordered_set<Buffer> seen;
  for (const TileOp* writer : ops) {
    const Buffer& buffer = writer->target->buffer;
    if (!seen.insert(buffer).second) continue;
    const auto shares_it = [&](const TileOp* op) { return op != writer && touches(*op, buffer); };
    if (std::ranges::any_of(ops, shares_it) && !shared_dimension(ops, axes, buffer)) return buffer;
  }
  return nullptr;
}

void split(TileProgram& program, const std::vector<AxisName>& axis_names, int64_t size, const std::string& loop_name) {
  if (axis_names.size() == 1) block_long_sum(program, axis_names[0], size, loop_name);
  std::vector<Place> places;
  std::vector<const TileOp*> ops;
  std::vector<const Axis*> axes;
  for (const AxisName& name : axis_names) {
    places.push_back(find_op(program, name.op));
    ops.push_back(&places.back().op());
    axes.push_back(&ops.back()->axes[find_axis(*ops.back(), name.axis)]);
  }
  check_neighbours(places, ops, axes);
  size = std::min(size, std::max<int64_t>(axes[0]->largest_extent(), 1));
  const bool is_independent = has_separate_turns(ops, axes);
  if (ops.size() > 1 && !is_independent) check_common_order(places[0], axes, size);
  for (size_t i = 0; i < ops.size(); ++i) check_splittable(*ops[i], *axes[i]);
  const std::vector<std::pair<Buffer, size_t>> privates = find_private_buffers(places[0], ops, axes);

  TileLoop loop{.name = loop_name,
                .begin = index_constant(0),
                .end = simplify(floor_div(axes[0]->extent + (size - 1), size)),
                .independent = is_independent};
  loop.index = make_var(loop_name, ScalarType::I64, index_range(loop.begin, loop.end));
  for (size_t i = 0; i < places.size(); ++i) {
    TileOp& op = places[i].op();
    narrow_axis(op, op.axes[find_axis(op, axis_names[i].axis)], loop, size);
    loop.body.statements.push_back({std::move(op)});
  }
  TileBlock& block = *places[0].block;
  for (const auto& [buffer, dimension] : privates) {
    std::erase(block.locals, buffer);
    shrink_into(loop, buffer, dimension, size);
  }
  const auto first = block.statements.begin() + static_cast<ptrdiff_t>(places[0].position);
  first->node = std::move(loop);
  block.statements.erase(first + 1, first + static_cast<ptrdiff_t>(places.size()));
}

}  // namespace tw
