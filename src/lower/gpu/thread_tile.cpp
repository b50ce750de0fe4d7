#include "lower/gpu/thread_tile.h"

#include <algorithm>

#include "expr/simplify.h"
#include "support/integer.h"

namespace tw {

ThreadTile::ThreadTile(const TileOp& op, const BlockPlan& plan, KernelBuilder& builder)
    : op_(op),
      plan_(plan),
      map_(plan.of(op).map),
      builder_(builder),
      arrays_(plan.register_arrays().begin(), plan.register_arrays().end()) {
  for (size_t axis = 0; axis < map_.size(); ++axis) {
    const AxisShare& share = map_[axis];
    const std::vector<int64_t>& extents = op.axes[axis].extents;
    const bool is_known = !extents.empty();
    Strip strip{.slot = make_var("slot", ScalarType::I64, {.lowest = 0, .highest = share.slots() - 1}),
                .inside = make_var("inside", ScalarType::Bool),
                .sure_vectors = is_known || share.points_per_turn() == 1 ? share.vectors : 0,
                .whole_vectors = is_known || share.lanes == 1};
    for (const int64_t extent : extents) {
      const int64_t tail = extent % share.points_per_turn();
      if (tail > 0) strip.sure_vectors = std::min(strip.sure_vectors, tail / (share.lanes * share.digit.count));
      strip.whole_vectors = strip.whole_vectors && extent % share.lanes == 0;
    }
    strips_.push_back(std::move(strip));
  }
  target_ = locate(op.target)->buffer;
}

Expr ThreadTile::locate(const Expr& expr) const {
  ExprMap<Expr> slots;
  for (size_t axis = 0; axis < strips_.size(); ++axis) slots[op_.axes[axis].index] = strips_[axis].slot;
  return plan_.locate(expr, slots);
}

Expr ThreadTile::count_turns(size_t axis) const {
  const std::vector<int64_t>& extents = op_.axes[axis].extents;
  const int64_t step = map_[axis].points_per_turn();
  if (!extents.empty() && ceil_div(extents.front(), step) == ceil_div(extents.back(), step)) {
    return index_constant(ceil_div(extents.front(), step));
  }
  return simplify(floor_div(op_.axes[axis].extent + (step - 1), step));
}

void ThreadTile::enter_turn(size_t axis, const Expr& turn) {
  const AxisShare& share = map_[axis];
  strips_[axis].first = simplify(turn * share.points_per_turn() + share.digit.of(builder_.thread()) * share.lanes);
  strips_[axis].is_full = simplify(less_equal((turn + 1) * share.points_per_turn(), op_.axes[axis].extent));
}

void ThreadTile::for_full_and_other_turns(const Axes& axes, const LaneBuilder::Body& body) {
  Expr is_full = bool_constant(true);
  for (const size_t axis : axes) {
    const Strip& strip = strips_[axis];
    if (strip.sure_vectors < map_[axis].vectors && !is_integer_constant(strip.is_full, 0)) {
      is_full = both(is_full, strip.is_full);
    }
  }
  const auto emit_full = [&] {
    is_in_full_turn_ = true;
    body();
    is_in_full_turn_ = false;
  };
  builder_.branch(simplify(is_full), emit_full, body);
}

int64_t ThreadTile::count_points(const Axes& axes) const {
  int64_t points = 1;
  for (const size_t axis : axes) points *= map_[axis].slots();
  return points;
}

int64_t ThreadTile::count_lanes(const Axes& axes) const {
  int64_t lanes = 1;
  for (const size_t axis : axes) lanes *= map_[axis].lanes;
  return lanes;
}

Expr ThreadTile::inside(const Axes& axes) const {
  Expr all = bool_constant(true);
  for (const size_t axis : axes) {
    const Strip& strip = strips_[axis];
    const bool is_full = is_in_full_turn_ && !is_integer_constant(strip.is_full, 0);
    if (strip.sure_vectors < map_[axis].vectors && !is_full) all = both(all, strip.inside);
  }
  return simplify(all);
}

Expr ThreadTile::slot_in(const Axes& axes) const {
  Axes order = axes;
  std::ranges::stable_partition(order, [&](size_t axis) { return map_[axis].lanes == 1; });
  Expr slot = index_constant(0);
  for (const size_t axis : order) slot = slot * map_[axis].slots() + strips_[axis].slot;
  return simplify(slot);
}

Expr ThreadTile::make_array(const std::string& name, ScalarType type, const Axes& axes) {
  const Buffer array = builder_.registers(name, type, count_points(axes));
  arrays_.insert(array);
  return element(array, slot_in(axes));
}

ThreadTile::Point ThreadTile::point_at(const Axes& axes, const std::vector<Expr>& vectors, const Expr& lane) const {
  Point point;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& axis = op_.axes[axes[i]];
    const AxisShare& share = map_[axes[i]];
    const Strip& strip = strips_[axes[i]];
    const Expr own_lane = share.lanes > 1 ? lane : index_constant(0);
    const Expr start = strip.first + vectors[i] * (share.lanes * share.digit.count);
    point[axis.index] = start + own_lane;
    point[strip.slot] = vectors[i] * share.lanes + own_lane;
    // The first test spares the device's compiler from knowing the range of a thread's number.
    point[strip.inside] = either(less(vectors[i], index_constant(strip.sure_vectors)),
                                 less(strip.whole_vectors ? start : start + own_lane, axis.extent));
  }
  return point;
}

void ThreadTile::for_each_vector(const Axes& axes, std::vector<Expr>& vectors, const std::function<void()>& body) {
  if (vectors.size() == axes.size()) {
    body();
    return;
  }
  const size_t axis = axes[vectors.size()];
  builder_.unrolled(op_.axes[axis].name + "_step", map_[axis].vectors, [&](const Expr& vector) {
    vectors.push_back(vector);
    for_each_vector(axes, vectors, body);
    vectors.pop_back();
  });
}

void ThreadTile::for_each_point(const Axes& axes, const Visitor& body) {
  std::vector<Expr> vectors;
  for_each_vector(axes, vectors, [&] {
    builder_.unrolled("lane", count_lanes(axes), [&](const Expr& lane) { body(point_at(axes, vectors, lane)); });
  });
}

Expr ThreadTile::evaluate_at(const Expr& expr, const Point& point) {
  return builder_.evaluate(substitute_and_simplify(expr, point));
}

bool ThreadTile::is_harmless(const Expr& expr) const {
  return !contains(expr, Op::Checked) && !contains(expr, Op::Reduce) &&
         std::ranges::none_of(collect(expr, Op::Read), [&](const Expr& read) { return is_in_memory(read); });
}

void ThreadTile::set(const Expr& place, const Expr& value, const Axes& axes, const Axes& guarded) {
  // Without branches the device's compiler is free to move the arithmetic away from the loads that it waits for.
  const bool runs_anywhere = is_harmless(value);
  for_each_point(axes, [&](const Point& point) {
    const Expr slot = substitute_and_simplify(place, point);
    builder_.branch(runs_anywhere ? bool_constant(true) : evaluate_at(inside(axes), point), [&] {
      const Expr result = evaluate_at(value, point);
      builder_.store(slot, runs_anywhere ? evaluate_at(select(inside(guarded), result, place), point) : result);
    });
  });
}

}  // namespace tw
