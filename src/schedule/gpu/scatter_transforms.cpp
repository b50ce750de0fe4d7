#include <fmt/core.h>

#include <algorithm>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "schedule/gpu/thread_transforms.h"
#include "schedule/lookup.h"
#include "tile/neutral_element.h"

namespace tw {
namespace {

constexpr int64_t kMostElectedPoints = int64_t{1} << 62;

struct Update {
  ReduceKind kind = ReduceKind::Sum;
  Expr term;
};

/// What `value` adds to `old`, which may stand anywhere in a sum; nothing if it does not.
Expr find_addend(const Expr& value, const Expr& old, int depth = 0) {
  constexpr int kDeepestOldValue = 8;
  if ((value.op() != Op::Add && value.op() != Op::Sub) || depth == kDeepestOldValue) return {};
  const bool subtracts = value.op() == Op::Sub;
  if (value[0] == old) return subtracts ? call(Op::Neg, {value[1]}) : value[1];
  if (const Expr left = find_addend(value[0], old, depth + 1)) return call(value.op(), {left, value[1]});
  if (subtracts) return {};
  if (value[1] == old) return value[0];
  const Expr right = find_addend(value[1], old, depth + 1);
  return right ? value[0] + right : right;
}

std::optional<Update> find_update(const TileOp& op) {
  // No instruction updates one byte alone.
  if (op.reduction || bytes_of(op.target.type()) == 1) return std::nullopt;
  // An update of a narrow type is computed in a wider one.
  const bool is_widened = op.value.op() == Op::Cast && is_float(op.value.type()) == is_float(op.value[0].type());
  const Expr& value = is_widened ? op.value[0] : op.value;
  if (bytes_of(value.type()) < bytes_of(op.target.type())) return std::nullopt;
  const Expr old = cast(value.type(), op.target);
  Update update{.term = find_addend(value, old)};
  // A wrapped extreme would depend on the order.
  const bool keeps_order = is_float(value.type()) || !is_widened;
  if ((value.op() == Op::Min || value.op() == Op::Max) && keeps_order && (value[0] == old || value[1] == old)) {
    update = {.kind = value.op() == Op::Min ? ReduceKind::Min : ReduceKind::Max,
              .term = value[value[0] == old ? 1 : 0]};
  }
  if (!update.term || reads(update.term, op.target->buffer)) return std::nullopt;
  if (!is_float(value.type())) update.term = cast(op.target.type(), update.term);
  return update;
}

bool steers_itself(const TileOp& op) {
  return std::ranges::any_of(op.target->operands,
                             [&](const Expr& subscript) { return reads(subscript, op.target->buffer); });
}

void free_ordered_axes(TileOp& op) {
  for (Axis& axis : op.axes) axis.kind = AxisKind::Parallel;
}

/// The element, of a new buffer, in which the points that store one element of the target meet. It leaves out the
/// dimensions that only axes of their own move.
Expr make_ballot(const TileOp& op, const std::string& name, ScalarType type) {
  const auto is_used_by = [](const Axis& axis, const std::vector<Expr>& subscripts) {
    return std::ranges::any_of(subscripts, [&](const Expr& subscript) { return uses(subscript, axis.index); });
  };
  std::vector<Expr> contested = op.target->operands;
  std::erase_if(contested, [&](const Expr& subscript) {
    return std::ranges::none_of(
        op.axes, [&](const Axis& axis) { return axis.kind == AxisKind::Ordered && uses(subscript, axis.index); });
  });
  BufferNode buffer{.name = name, .type = type};
  std::vector<Expr> subscripts;
  for (size_t dimension = 0; dimension < op.target->operands.size(); ++dimension) {
    const Expr& subscript = op.target[dimension];
    const auto matters = [&](const Axis& axis) { return uses(subscript, axis.index) && is_used_by(axis, contested); };
    if (std::ranges::none_of(op.axes, matters)) continue;
    buffer.shape.push_back(op.target->buffer->shape[dimension]);
    subscripts.push_back(subscript);
  }
  return load(make_buffer(std::move(buffer)), std::move(subscripts));
}

std::string clearing_name(const TileProgram& program, const std::string& name) {
  std::string clear_name = name + "_clear";
  if (is_statement_name(program, clear_name)) {
    refuse(fmt::format("the name '{}' is taken", clear_name), "choose another name");
  }
  return clear_name;
}

TileOp make_fill(const std::string& name, const Buffer& buffer, const Expr& value) {
  TileOp fill{.name = name, .value = value};
  std::vector<Expr> subscripts;
  for (const Expr& extent : buffer->shape) {
    fill.axes.push_back(make_axis("i", extent, AxisKind::Parallel));
    subscripts.push_back(fill.axes.back().index);
  }
  fill.target = load(buffer, std::move(subscripts));
  renew_axes(fill);
  return fill;
}

}  // namespace

bool can_be_atomic(const TileOp& op) { return find_update(op) && !steers_itself(op); }

void make_atomic(TileOp& op) {
  if (!can_be_atomic(op)) {
    refuse(fmt::format("'{}' cannot be atomic", op.name),
           "that takes a `+=`, `-=`, `min` or `max` of elements wider than a byte, which reads no other element of its "
           "target");
  }
  const Update update = *find_update(op);
  op.value = update.term;
  op.reduction = plain_reduction(update.kind, update.term.type());
  op.reduction->first = bool_constant(false);
  op.reduction->finish = cast(op.target.type(), op.reduction->total);
  op.atomic = true;
  free_ordered_axes(op);
}

bool can_privatize(const TileOp& op) {
  return op.atomic && !is_half(op.target.type()) && element_count(op.target->buffer) > 0;
}

void privatize(TileProgram& program, const std::string& op_name, const std::string& name) {
  const Place place = find_op(program, op_name);
  TileOp& op = place.op();
  const Buffer target = op.target->buffer;
  // Every turn will update all of the target, so no other statement may count on a part of it.
  const auto is_shared_with_another = [&](const TileLoop* loop) { return loop->body.statements.size() > 1; };
  if (!can_privatize(op) || std::ranges::any_of(place.loops, is_shared_with_another) ||
      (!place.loops.empty() && place.block != &place.loops.back()->body)) {
    refuse(fmt::format("'{}' cannot update a copy of its target", op_name),
           "that takes an operation that is `atomic`, not of halves, and alone in the loops around it");
  }
  const ScalarType type = target->type;
  const ReduceKind kind = op.reduction->kind;
  const Buffer copy = make_buffer({.name = name, .type = type, .shape = target->shape});
  TileOp clear = make_fill(clearing_name(program, name), copy, neutral_element(kind, type));
  TileOp merge{.name = name,
               .axes = clear.axes,
               .target = load(target, clear.target->operands),
               .value = clear.target,
               .reduction = op.reduction,
               .atomic = true};
  renew_axes(merge);
  op.target = load(copy, op.target->operands, op.target->loc);
  place.block->locals.push_back(copy);
  place.insert(1, std::move(merge));
  place.insert(0, std::move(clear));
}

bool can_elect(const TileOp& op) {
  const auto is_always_made = [&](const Expr& check) { return always_evaluates(op.value, check); };
  return !op.reduction && !reads(op.value, op.target->buffer) && !steers_itself(op) &&
         element_count(op.target->buffer) > 0 && point_count(op, AxisKind::Ordered) > 1 &&
         point_count(op) < kMostElectedPoints && std::ranges::all_of(op.axes, &Axis::is_constant) &&
         std::ranges::all_of(collect(op.value, Op::Checked), is_always_made);
}

void elect(TileProgram& program, const std::string& op_name, const std::string& name) {
  const Place place = find_op(program, op_name);
  TileOp& op = place.op();
  if (!can_elect(op)) {
    refuse(fmt::format("'{}' is not a plain store with ordered axes", op_name),
           "that takes constant extents, and a value that neither reads the target nor guards a checked subscript");
  }
  const std::string clear_name = clearing_name(program, name);
  Expr rank = index_constant(0);
  for (const Axis& axis : op.axes) {
    if (axis.kind == AxisKind::Ordered) rank = rank * axis.extent + axis.index;
  }
  rank = simplify(rank);
  const ScalarType type = rank->range.highest <= INT32_MAX ? ScalarType::I32 : ScalarType::I64;
  const Expr ballot = make_ballot(op, name, type);

  TileOp vote{.name = name, .axes = op.axes, .target = ballot, .value = maximum(ballot, cast(type, rank))};
  std::erase_if(vote.axes,
                [&](const Axis& axis) { return axis.kind == AxisKind::Parallel && !uses(ballot, axis.index); });
  make_atomic(vote);
  renew_axes(vote);

  // A point that loses must still fail its checks.
  Expr wins = equal(cast(ScalarType::I64, ballot), rank);
  for (const Expr& root : {op.target, op.value}) {
    for (const Expr& check : collect(root, Op::Checked)) wins = both(wins, less_equal(index_constant(0), check));
  }
  op.value = select(wins, op.value, op.target);
  free_ordered_axes(op);
  place.block->locals.push_back(ballot->buffer);
  place.insert(0, std::move(vote));
  place.insert(0, make_fill(clear_name, ballot->buffer, integer_constant(type, -1)));
}

}  // namespace tw
