#include <fmt/core.h>

#include <algorithm>

#include "expr/simplify.h"
#include "schedule/gpu/thread_transforms.h"
#include "schedule/lookup.h"
#include "schedule/placement.h"
#include "support/integer.h"
#include "tile/access.h"
#include "tile/dataflow.h"
#include "tile/loop_analysis.h"
#include "tile/mentions.h"

namespace tw {
namespace {

bool defines_every_element(const TileOp& op) {
  const Buffer& buffer = op.target->buffer;
  const auto is_plain = [&](const Expr& subscript) {
    return is_integer_constant(subscript, 0) || std::ranges::count(op.axes, subscript, &Axis::index) == 1;
  };
  return !op.reduction && std::ranges::all_of(op.target->operands, is_plain) && !reads(op.value, buffer) &&
         std::ranges::all_of(op.axes, &Axis::is_constant) && point_count(op, AxisKind::Ordered) == 1 &&
         point_count(op) == element_count(buffer);
}

}  // namespace

std::vector<const TileOp*> find_inlinable_readers(const TileProgram& program, size_t position) {
  const std::vector<TileStatement>& statements = program.body.statements;
  const auto* op = std::get_if<TileOp>(&statements[position].node);
  if (op == nullptr || std::ranges::count(program.body.locals, op->target->buffer) == 0 ||
      !defines_every_element(*op) || contains(op->value, Op::Checked) || contains(op->value, Op::Reduce) ||
      op->value->depth > kDeepestInlinedValue) {
    return {};
  }
  const Buffer& buffer = op->target->buffer;
  std::vector<const TileOp*> readers;
  size_t last = position;
  for (size_t other = 0; other < statements.size(); ++other) {
    if (other == position || !touches(statements[other], buffer)) continue;
    if (buffers_written_by(statements[other]).contains(buffer)) return {};
    if (other < position) continue;
    const auto* reader = std::get_if<TileOp>(&statements[other].node);
    const auto is_checked = [](const Expr& access) { return contains(access, Op::Checked); };
    if (reader == nullptr || std::ranges::any_of(loads_of(*reader, buffer), is_checked)) return {};
    readers.push_back(reader);
    last = other;
  }
  const auto spoils_it = [&](const TileStatement& later) {
    return std::ranges::any_of(buffers_written_by(later), [&](const Buffer& other) { return reads(op->value, other); });
  };
  if (std::ranges::any_of(std::span(statements).subspan(position + 1, last - position), spoils_it)) return {};
  return readers;
}

Expr find_interleavable(const TileOp& op, const std::string& index_name) {
  const auto is_shaped = [](const Axis& axis) { return axis.lanes > 1; };
  if (op.reduction || point_count(op, AxisKind::Ordered) > 1 || std::ranges::any_of(op.axes, is_shaped)) return {};
  for (const Expr& reduction : collect(op.value, Op::Reduce)) {
    if (reduction[0]->name == index_name && !is_arg_reduction(reduction->reduction) &&
        always_evaluates(op.value, reduction) && !reads(reduction, op.target->buffer) && op.value.op() != Op::Select) {
      return reduction;
    }
  }
  return {};
}

void interleave(TileOp& op, const std::string& index_name, int64_t count, const std::string& axis_name) {
  const Expr whole = find_interleavable(op, index_name);
  if (!whole) {
    refuse(fmt::format("'{}' has no reduction over '{}' whose terms can be dealt out", op.name, index_name),
           "that takes a `sum`, `prod`, `min` or `max` with no guard around it, inside an operation that `emit --stage "
           "loops` shows as `map`, with no ordered or vectorized axis");
  }
  if (std::ranges::count(op.axes, axis_name, &Axis::name) > 0) {
    refuse(fmt::format("'{}' already has an axis '{}'", op.name, axis_name), "choose another name");
  }
  const Axis hand = make_axis(axis_name, index_constant(count), AxisKind::Reduce);
  const Expr& begin = whole[1];
  const Expr& end = whole[2];
  // Loaded bounds may be further apart than an i64 holds.
  const Expr terms = cast(ScalarType::U64, select(less(begin, end), end - begin, index_constant(0)));
  const Expr rounds = minimum(floor_div(terms, count), integer_constant(ScalarType::U64, INT64_MAX - 1));
  const Expr takes_another = less(hand.index, cast(ScalarType::I64, floor_mod(terms, count)));
  const Expr own_terms = cast(ScalarType::I64, rounds) + cast(ScalarType::I64, takes_another);
  const Var round = make_var(index_name, ScalarType::I64,
                             {.lowest = 0, .highest = std::max<int64_t>((end - begin)->range.highest / count, 1)});
  const Expr term = substitute(whole[3], {{whole[0], begin + round * count + hand.index}});

  op.reduction = plain_reduction(whole->reduction, whole.type());
  op.reduction->finish = substitute(op.value, {{whole, op.reduction->total}});
  op.value = simplify(reduce(whole->reduction, round, index_constant(0), own_terms, term));
  for (Axis& axis : op.axes) axis.kind = AxisKind::Parallel;
  op.axes.push_back(hand);
}

}  // namespace tw
