#include "tile/from_program.h"

#include <algorithm>
#include <ranges>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "support/integer.h"
#include "tile/access.h"
#include "tile/fold_accumulators.h"
#include "tile/names.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

constexpr int64_t kFewestTermsInStep = 256;

void add_axis(TileOp& op, const Var& index, const Expr& begin, const Expr& end, AxisKind kind) {
  op.axes.insert(op.axes.begin(), make_axis(index->name, maximum(end - begin, index_constant(0)), kind));
  op.indices.insert(op.indices.begin(), {.name = index->name, .value = index});
  substitute_in(op, {{index, op.axes.front().index + begin}});
}

/// The loads of its target's tensor that may name an element that the operation writes. The others are a constant
/// distance away in some dimension, as the last step of a recurrence is from this one.
std::vector<Expr> overlapping_loads(const TileOp& op) {
  const auto is_apart = [&](const Expr& access) {
    for (size_t dimension = 0; dimension < access->operands.size(); ++dimension) {
      const Expr& subscript = op.target[dimension];
      const auto moves_it = [&](const Axis& axis) { return uses(subscript, axis.index); };
      if (!contains(subscript, Op::Load) && std::ranges::none_of(op.axes, moves_it) &&
          as_integer(simplify(access[dimension] - subscript)).value_or(0) != 0) {
        return true;
      }
    }
    return false;
  };
  std::vector<Expr> loads = loads_of(op);
  std::erase_if(loads, [&](const Expr& access) { return access->buffer != op.target->buffer || is_apart(access); });
  return loads;
}

/// Whether each point of `axis` has a slice of the target to itself.
bool owns_a_slice(const TileOp& op, const Axis& axis) {
  if (axis.largest_extent() == 1) return true;
  const std::vector<Expr> loads = overlapping_loads(op);
  for (size_t dimension = 0; dimension < op.target->operands.size(); ++dimension) {
    const Expr& subscript = op.target[dimension];
    const auto moves_it = [&](const Axis& other) { return &other != &axis && uses(subscript, other.index); };
    const auto looks_elsewhere = [&](const Expr& access) { return access[dimension] != subscript; };
    if (stride_in(subscript, axis.index).value_or(0) != 0 && !contains(subscript, Op::Load) &&
        std::ranges::none_of(op.axes, moves_it) && std::ranges::none_of(loads, looks_elsewhere)) {
      return true;
    }
  }
  return false;
}

/// Turns `T = T + e` over axes that do not move `T` into a reduction onto `T`; likewise `-`, `*`, `min` and `max`.
void find_accumulation(TileOp& op) {
  const auto is_ordered = [](const Axis& axis) { return axis.kind == AxisKind::Ordered; };
  const auto moves_target = [&](const Axis& axis) { return is_ordered(axis) && uses(op.target, axis.index); };
  // A reduction touches its target even when it is empty.
  const bool may_be_empty = !std::ranges::all_of(op.axes, is_steady);
  if (std::ranges::none_of(op.axes, is_ordered) || std::ranges::any_of(op.axes, moves_target) ||
      contains(op.target, Op::Checked) || (may_be_empty && !is_always_in_range(op.target))) {
    return;
  }
  const Op combiner = op.value.op() == Op::Sub ? Op::Add : op.value.op();
  for (const ReduceKind kind : {ReduceKind::Sum, ReduceKind::Prod, ReduceKind::Min, ReduceKind::Max}) {
    if (combiner != combiner_of(kind)) continue;
    const size_t side = op.value[0] == op.target || op.value.op() == Op::Sub ? 0 : 1;
    const std::vector<Expr> reread = collect(op.value[1 - side], Op::Load);
    if (op.value[side] != op.target || std::ranges::find_first_of(reread, overlapping_loads(op)) != reread.end())
      return;
    op.value = op.value.op() == Op::Sub ? call(Op::Neg, {op.value[1]}) : op.value[1 - side];
    op.reduction = plain_reduction(kind, op.value.type());
    op.reduction->first = bool_constant(false);
    for (Axis& axis : op.axes) axis.kind = is_ordered(axis) ? AxisKind::Reduce : axis.kind;
    return;
  }
}

void classify_axes(TileOp& op) {
  for (Axis& axis : op.axes) axis.kind = owns_a_slice(op, axis) ? AxisKind::Parallel : AxisKind::Ordered;
  find_accumulation(op);
}

/// Whether `op` is a large reduction of what other turns of the loop around it write, as in a recurrent network. As an
/// axis, that loop would put the operation's points in order.
bool is_step_of_recurrence(TileOp op, const Var& turn) {
  const auto is_other_turn = [&](const Expr& access) {
    const auto stays = [&](const Expr& read, const Expr& written) { return read == written || !uses(read, turn); };
    return access->buffer == op.target->buffer && !std::ranges::equal(access->operands, op.target->operands, stays);
  };
  if (std::ranges::none_of(loads_of(op), is_other_turn)) return false;
  classify_axes(op);
  if (std::ranges::count(op.axes, AxisKind::Ordered, &Axis::kind) > 0) return false;
  int64_t terms = op.reduction ? point_count(op) : 0;
  for (const Expr& reduction : collect(op.value, Op::Reduce)) {
    const int64_t width = as_integer(simplify(reduction[2] - reduction[1])).value_or(0);
    if (reads(reduction, op.target->buffer) && width > 0)
      terms = std::max(terms, saturating_mul(point_count(op), width));
  }
  return terms >= kFewestTermsInStep;
}

/// Whether an operation sets every element of its target without reading any.
bool overwrites_all(const TileOp& op) {
  const Buffer& buffer = op.target->buffer;
  const auto covers = [&](const Axis& axis, size_t dimension) {
    return axis.kind == AxisKind::Parallel && op.target[dimension] == axis.index &&
           axis.extent == buffer->shape[dimension];
  };
  return !op.reduction && !buffer->shape.empty() && !reads(op.value, buffer) &&
         std::ranges::equal(op.axes, std::views::iota(size_t{0}, buffer->shape.size()), covers);
}

/// A tensor is often defined as zeros only so that a loop can set it.
void drop_overwritten_fills(TileBlock& block) {
  std::vector<TileStatement>& statements = block.statements;
  for (auto fill = statements.begin(); fill != statements.end();) {
    const auto* op = std::get_if<TileOp>(&fill->node);
    const auto touches_it = [&](const TileStatement& statement) {
      return std::ranges::count(accesses_of(statement), op->target->buffer,
                                [](const Expr& access) { return access->buffer; }) > 0;
    };
    const bool is_fill = op != nullptr && op->value.op() == Op::Const &&
                         op->target->buffer->role == BufferRole::Result && overwrites_all(*op);
    const auto next = is_fill ? std::find_if(fill + 1, statements.end(), touches_it) : statements.end();
    const auto* writer = next != statements.end() ? std::get_if<TileOp>(&next->node) : nullptr;
    const bool is_lost = writer != nullptr && writer->target->buffer == op->target->buffer && overwrites_all(*writer);
    fill = is_lost ? statements.erase(fill) : fill + 1;
  }
}

class Converter {
 public:
  explicit Converter(const Program& program) {
    for (const Buffer& parameter : program.parameters) names_.claim(parameter->name);
  }

  TileBlock convert(const Statements& statements) {
    TileBlock block = convert_unclassified(statements);
    classify(block);
    return block;
  }

 private:
  /// The axes of an update stay Ordered until no more loops can join it.
  static void classify(TileBlock& block) {
    for (TileStatement& statement : block.statements) {
      auto* op = std::get_if<TileOp>(&statement.node);
      if (op != nullptr && !op->axes.empty() && op->axes.front().kind == AxisKind::Ordered) classify_axes(*op);
    }
  }

  TileBlock convert_unclassified(const Statements& statements) {
    TileBlock block;
    for (const Statement& statement : statements) {
      std::visit([&](const auto& node) { this->append(block, node); }, statement.node);
    }
    return block;
  }

  void append(TileBlock& block, const Definition& definition) {
    const Buffer& tensor = definition.tensor;
    if (tensor->role != BufferRole::Result) block.locals.push_back(tensor);
    if (element_count(tensor) == 0) return;
    TileOp op{
        .name = names_.claim(tensor->name), .target = load(tensor, definition.indices), .value = definition.value};
    ExprMap<Expr> indices;
    for (size_t dimension = 0; dimension < definition.indices.size(); ++dimension) {
      const Var& index = definition.indices[dimension];
      op.axes.push_back(make_axis(index->name, tensor->shape[dimension], AxisKind::Parallel));
      op.indices.push_back({.name = index->name, .value = index});
      indices[index] = op.axes.back().index;
    }
    substitute_in(op, indices);
    block.statements.push_back({std::move(op)});
  }

  void append(TileBlock& block, const Update& update) {
    block.statements.push_back({TileOp{.name = names_.claim(update.target->buffer->name + "_update"),
                                       .target = simplify(update.target),
                                       .value = simplify(update.value)}});
  }

  void append(TileBlock& block, const ForStatement& loop) {
    const Expr begin = simplify(loop.begin);
    const Expr end = simplify(loop.end);
    const bool loads_bounds = contains(begin, Op::Load) || contains(end, Op::Load);
    if (!loads_bounds && begin->range.lowest >= end->range.highest) return;
    // Nothing in an empty loop has been proven in range, so none of it may be hoisted.
    if (!loads_bounds && (end - begin)->range.is_bounded() && simplify(end - begin)->range.highest <= 0) return;
    const std::optional<Statement> folded = fold_accumulators(loop.body);
    TileBlock body = folded ? convert_unclassified({*folded}) : convert_unclassified(loop.body);
    auto* op =
        body.statements.size() == 1 && body.locals.empty() ? std::get_if<TileOp>(&body.statements[0].node) : nullptr;
    const auto depends_on_loop = [&](const Axis& axis) { return uses(axis.extent, loop.index); };
    if (op != nullptr && !loads_bounds && (end - begin)->range.is_bounded() && !contains(end - begin, Op::Reduce) &&
        std::ranges::none_of(op->axes, depends_on_loop) && !is_step_of_recurrence(*op, loop.index)) {
      add_axis(*op, loop.index, begin, end, AxisKind::Ordered);
      block.statements.push_back({std::move(*op)});
      return;
    }
    classify(body);
    block.statements.push_back({TileLoop{.name = names_.claim(loop.index->name),
                                         .index = loop.index,
                                         .begin = begin,
                                         .end = end,
                                         .body = std::move(body)}});
  }

  void append(TileBlock& block, const IfStatement& branch) {
    block.statements.push_back({TileBranch{.condition = simplify(branch.condition),
                                           .then_body = convert(branch.then_body),
                                           .else_body = convert(branch.else_body)}});
  }

  NameSupply names_;
};

}  // namespace

TileProgram to_tile_program(const Program& program) {
  TileProgram tiles{.arguments = program.parameters, .body = Converter(program).convert(program.body)};
  drop_overwritten_fills(tiles.body);
  tiles.allows_tf32 = program.precision == Precision::Tf32;
  tiles.arguments.insert(tiles.arguments.end(), program.results.begin(), program.results.end());
  return tiles;
}

}  // namespace tw
