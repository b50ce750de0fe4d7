#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "expr/simplify.h"
#include "schedule/analysis/dependence.h"
#include "schedule/lookup.h"
#include "schedule/transforms.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Each unrolled point is code of its own.
constexpr int64_t kMostUnrolledPoints = 512;

void check_unshaped(const TileOp& op, const Axis& axis) {
  if (axis.lanes == 1 && axis.threads == 1 && axis.unroll == 1) return;
  refuse(fmt::format("{}.{} is already {}", op.name, axis.name, axis.threads > 1 ? "spread" : "vectorized or unrolled"),
         "move this step before that one");
}

void check_new_axis_name(const TileOp& op, const std::string& name) {
  if (std::ranges::find(op.axes, name, &Axis::name) == op.axes.end()) return;
  refuse(fmt::format("'{}' already has an axis '{}'", op.name, name), "choose another name");
}

/// Checks the order of `axes`, which are those of the operation.
void check_order(const Place& place, const std::vector<Axis>& axes) {
  const std::vector<Expr> order = ordered_indices(axes);
  if (order == ordered_indices(place.op().axes)) return;
  require_no_dependence(
      place, [&](const TouchPair& pair) { return both(pair.needs_order(), pair.falls(order)); },
      "this order would put an iteration before one that it depends on", kOrderHint);
}

/// The axes, with those at `positions` together where the last of them is.
std::vector<Axis> gathered(const std::vector<Axis>& axes, const std::vector<size_t>& positions) {
  std::vector<Axis> result;
  for (size_t position = 0; position < axes.size(); ++position) {
    if (std::ranges::count(positions, position) == 0) result.push_back(axes[position]);
    if (position != positions.back()) continue;
    for (const size_t member : positions) result.push_back(axes[member]);
  }
  return result;
}

std::vector<size_t> find_distinct_axes(const TileOp& op, const std::vector<std::string>& names) {
  std::vector<size_t> positions;
  for (const std::string& name : names) {
    const size_t position = find_axis(op, name);
    if (std::ranges::find(positions, position) != positions.end())
      refuse(fmt::format("'{}' is named twice", name), "name each axis once");
    positions.push_back(position);
  }
  return positions;
}

}  // namespace

void check_fused_order(const Place& place, const std::vector<std::string>& axis_names) {
  check_order(place, gathered(place.op().axes, find_distinct_axes(place.op(), axis_names)));
}

void fuse_axes(TileOp& op, const std::vector<std::string>& axis_names, const std::string& fused_name) {
  const std::vector<size_t> positions = find_distinct_axes(op, axis_names);
  if (std::ranges::find(axis_names, fused_name) == axis_names.end()) check_new_axis_name(op, fused_name);
  const Axis outer = op.axes[positions.front()];
  AxisKind kind = outer.kind;
  int64_t inner_points = 1;
  for (const size_t position : positions) {
    const Axis& axis = op.axes[position];
    check_unshaped(op, axis);
    if (axis.kind == AxisKind::Ordered) kind = axis.kind;
    if ((axis.kind == AxisKind::Reduce) != (outer.kind == AxisKind::Reduce))
      refuse(fmt::format("only one of '{}' and '{}' is reduced", outer.name, axis.name),
             "fuse the reduced axes apart from the others");
    if (position == positions.front()) continue;
    if (!axis.is_constant()) {
      refuse(fmt::format("the extent of {}.{} varies, so it can only be the first to fuse", op.name, axis.name),
             "name it first, or split it by a size that divides it");
    }
    inner_points = saturating_mul(inner_points, axis.largest_extent());
  }
  if (!checked_mul(outer.largest_extent(), inner_points))
    refuse("the fused axis would have over 2^63 points", "fuse fewer axes");
  std::vector<int64_t> extents = outer.extents;
  for (int64_t& extent : extents) extent *= inner_points;
  const Axis fused = make_axis(fused_name, outer.extent * inner_points, kind, extents);

  ExprMap<Expr> digits;
  for (const size_t position : positions) {
    const Axis& axis = op.axes[position];
    if (position == positions.front()) {
      digits[axis.index] = floor_div(fused.index, inner_points);
    } else {
      inner_points /= axis.largest_extent();
      digits[axis.index] = floor_mod(floor_div(fused.index, inner_points), axis.largest_extent());
    }
  }
  substitute_in(op, digits);
  op.axes[positions.back()] = fused;
  std::erase_if(op.axes, [&](const Axis& axis) { return digits.contains(axis.index); });
}

void unfuse_axis(TileOp& op, const std::string& axis_name, int64_t size, const std::string& outer_name) {
  const size_t position = find_axis(op, axis_name);
  const Axis whole = op.axes[position];
  check_unshaped(op, whole);
  check_new_axis_name(op, outer_name);
  if (!whole.is_constant() || whole.largest_extent() % size != 0) {
    refuse(fmt::format("{} does not divide the extent of {}.{}", size, op.name, axis_name),
           "use `split`, which takes any size");
  }
  const Axis outer = make_axis(outer_name, index_constant(whole.largest_extent() / size), whole.kind);
  const Axis inner = make_axis(axis_name, index_constant(size), whole.kind);
  substitute_in(op, {{whole.index, outer.index * size + inner.index}});
  op.axes[position] = inner;
  op.axes.insert(op.axes.begin() + static_cast<ptrdiff_t>(position), outer);
}

void reorder_axes(const Place& place, const std::vector<std::string>& axis_names) {
  TileOp& op = place.op();
  const std::vector<size_t> sources = find_distinct_axes(op, axis_names);
  std::vector<size_t> places = sources;
  std::ranges::sort(places);
  std::vector<Axis> axes = op.axes;
  for (size_t i = 0; i < places.size(); ++i) axes[places[i]] = op.axes[sources[i]];
  check_order(place, axes);
  const auto is_reduced = [&](size_t position) { return op.axes[position].kind == AxisKind::Reduce; };
  op.keeps_order = op.keeps_order || !std::ranges::is_sorted(sources, {}, is_reduced);
  op.axes = std::move(axes);
}

Expr find_ragged_reduction(const TileOp& op, const Axis& axis) {
  for (const Expr& root : expressions_of(op)) {
    for (const Expr& reduction : collect(root, Op::Reduce)) {
      const auto varies = [&](const Expr& bound) {
        return uses(bound, axis.index) || (op.reduction && uses(bound, op.reduction->total));
      };
      if (varies(reduction[1]) || varies(reduction[2])) return reduction;
    }
  }
  return {};
}

void vectorize(TileOp& op, const std::string& axis_name, int64_t lanes) {
  Axis& axis = op.axes[find_axis(op, axis_name)];
  if (lanes > kMostLanes || !std::has_single_bit(static_cast<uint64_t>(lanes))) {
    refuse(fmt::format("a vector cannot have {} lanes", lanes), fmt::format("use a power of two up to {}", kMostLanes));
  }
  for (const Axis& other : op.axes) {
    if (other.lanes > 1)
      refuse(fmt::format("'{}' is already vectorized, along '{}'", op.name, other.name),
             "vectorize one axis, and unroll the others");
  }
  if (const Expr reduction = find_ragged_reduction(op, axis)) {
    refuse(fmt::format("the bounds of '{}' differ along {}.{}", reduction[0]->name, op.name, axis_name),
           "vectorize an axis that they do not use");
  }
  axis.lanes = static_cast<int>(lanes);
}

void unroll(TileOp& op, const std::string& axis_name, int64_t count) {
  Axis& axis = op.axes[find_axis(op, axis_name)];
  int64_t points = count;
  for (const Axis& other : op.axes) points = saturating_mul(points, &other == &axis ? 1 : other.unroll);
  if (points > kMostUnrolledPoints) {
    refuse(fmt::format("'{}' would be unrolled {} times in all; the limit is {}", op.name, points, kMostUnrolledPoints),
           "unroll it less");
  }
  axis.unroll = static_cast<int>(count);
}

void spread(TileOp& op, const std::string& axis_name, int64_t threads) {
  Axis& axis = op.axes[find_axis(op, axis_name)];
  axis.threads = static_cast<int>(threads);
}

void pair(TileOp& op, const std::string& axis_name) {
  Axis& axis = op.axes[find_axis(op, axis_name)];
  check_unshaped(op, axis);
  if (axis.kind != AxisKind::Reduce || !axis.is_constant() || !multiplies_short_integers(op)) {
    refuse(
        fmt::format("{}.{} is not a reduced axis, of constant extent, of a sum of products of 16-bit values in `i32`",
                    op.name, axis_name),
        "leave this step out, or pair the axis before splitting it");
  }
  const Axis pairs = make_axis(axis_name, index_constant(ceil_div(axis.largest_extent(), 2)), axis.kind);
  const auto pack = [&](const Expr& factor) {
    const Expr odd = pairs.index * 2 + 1;
    const Expr low = substitute(factor, {{axis.index, pairs.index * 2}});
    const Expr high =
        select(less(odd, axis.extent), substitute(factor, {{axis.index, odd}}), integer_constant(ScalarType::I32, 0));
    return either(both(low, integer_constant(ScalarType::I32, 0xFFFF)),
                  call(Op::Shl, {high, integer_constant(ScalarType::I32, 16)}));
  };
  op.value = simplify(call(Op::DotPairs, {pack(op.value[0]), pack(op.value[1])}));
  op.prefetches.clear();
  axis = pairs;
}

bool multiplies_short_integers(const TileOp& op) {
  const auto is_short = [](const Expr& factor) { return factor->range.within(INT16_MIN, INT16_MAX); };
  return op.reduction && op.reduction->kind == ReduceKind::Sum && op.value.op() == Op::Mul &&
         op.value.type() == ScalarType::I32 && std::ranges::all_of(op.value->operands, is_short);
}

void stream(TileOp& op) { op.streams = true; }

}  // namespace tw
