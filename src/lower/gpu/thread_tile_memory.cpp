#include <algorithm>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/gpu/guards.h"
#include "lower/gpu/thread_tile.h"
#include "support/integer.h"
#include "target/gpu_plan.h"

namespace tw {
namespace {

/// More would not fit the registers; the rest are loaded where they are used.
constexpr size_t kMostReadsAhead = 48;
constexpr int kWordBytes = 4;

Var any_below(int64_t count) { return make_var("any", ScalarType::I64, {.lowest = 0, .highest = count - 1}); }

Expr uncast(const Expr& expr) { return expr.op() == Op::Cast ? uncast(expr[0]) : expr; }

Expr from_bits(ScalarType type, const Expr& word) {
  const Expr bits = cast(integer_type(bytes_of(type), false), word);
  return type == ScalarType::Bool ? cast(type, bits) : bitcast(type, bits);
}

Expr to_bits(const Expr& value) {
  if (value.type() == ScalarType::Bool) return cast(ScalarType::U32, value);
  return cast(ScalarType::U32, bitcast(integer_type(bytes_of(value.type()), false), value));
}

}  // namespace

ThreadTile::Point ThreadTile::any_point(const Axes& axes, const Var& lane) const {
  std::vector<Expr> vectors;
  vectors.reserve(axes.size());
  for (const size_t axis : axes) vectors.push_back(any_below(map_[axis].vectors));
  const int64_t width = lane->range.highest + 1;
  return point_at(axes, vectors, any_below(count_lanes(axes) / width) * width + lane);
}

ThreadTile::Runs ThreadTile::plan_runs(const Expr& place, const Expr& condition, const Axes& axes,
                                       int64_t repeats) const {
  const Expr guard = and_then(inside(axes), condition);
  const int64_t widest = std::min(count_lanes(axes), kGpuVectorBytes / bytes_of(place.type()) * repeats);
  for (int64_t width = widest; width > repeats; width /= 2) {
    const Var lane = any_below(width);
    const Point point = any_point(axes, lane);
    const Var element = any_below(width / repeats);
    const Expr run = substitute_and_simplify(substitute(place, point), {{lane, element * repeats}});
    if (variation_of(substitute_and_simplify(guard, point), lane, width) != LaneVariation::Any &&
        is_aligned_run(run, element, width / repeats, builder_.context().alignments)) {
      return {.axes = axes, .condition = condition, .width = width};
    }
  }
  return {.axes = axes, .condition = condition, .width = repeats};
}

int64_t ThreadTile::count_repeats(const Expr& read, const Expr& condition, const Axes& axes) const {
  int64_t repeats = count_lanes(axes);
  for (; repeats > 1; repeats /= 2) {
    const Var lane = any_below(repeats);
    const Point point = any_point(axes, lane);
    if (!uses(substitute_and_simplify(read, point), lane) &&
        variation_of(substitute_and_simplify(condition, point), lane, repeats) == LaneVariation::None) {
      break;
    }
  }
  return repeats;
}

void ThreadTile::for_each_run(const Runs& runs, const Visitor& whole, const Visitor& broken, const Visitor& single) {
  const Expr guard = and_then(inside(runs.axes), runs.condition);
  const Var any_lane = any_below(runs.width);
  const bool may_be_partial = single && variation_of(substitute_and_simplify(guard, any_point(runs.axes, any_lane)),
                                                     any_lane, runs.width) != LaneVariation::None;
  std::vector<Expr> vectors;
  const auto emit_run = [&](const Expr& run) {
    const auto at = [&](const Expr& lane) { return point_at(runs.axes, vectors, run * runs.width + lane); };
    const Point first = at(index_constant(0));
    Expr is_whole = substitute(guard, first);
    if (may_be_partial) is_whole = and_then(is_whole, substitute(guard, at(index_constant(runs.width - 1))));
    const auto emit_broken = [&] {
      broken(first);
      builder_.unrolled("lane", may_be_partial ? runs.width : 0, [&](const Expr& lane) {
        const Point point = at(lane);
        builder_.branch(evaluate_at(guard, point), [&] { single(point); });
      });
    };
    builder_.branch(evaluate_at(runs.is_new, first), [&] {
      builder_.branch(builder_.evaluate(simplify(is_whole)), [&] { whole(first); }, emit_broken);
    });
  };
  for_each_vector(runs.axes, vectors,
                  [&] { builder_.unrolled("lane", count_lanes(runs.axes) / runs.width, emit_run); });
}

ThreadTile::Axes ThreadTile::axes_of_read(const Expr& read, const Expr& condition, Axes axes) const {
  std::erase_if(axes, [&](size_t axis) {
    const auto moves = [&](const Expr& expr) {
      return uses(expr, op_.axes[axis].index) || uses(expr, strips_[axis].slot);
    };
    // Another thread may be storing an element of the target that no point of this one would read.
    return !moves(read) && !moves(condition) && (read->buffer != target_ || op_.axes[axis].kind == AxisKind::Reduce);
  });
  return axes;
}

Expr ThreadTile::number_elements(const Expr& read, Runs& runs) const {
  const LinearForm offset = linear_form(read[0]);
  const auto is_own = [&](size_t axis) {
    const AxisShare& share = map_[axis];
    return share.vectors > 1 && share.lanes * share.digit.count == 1 &&
           offset.coefficient_of(op_.axes[axis].index) != 0 && !uses(read, strips_[axis].slot) &&
           !uses(runs.condition, strips_[axis].slot);
  };
  for (const size_t slide : runs.axes) {
    for (const size_t tap : runs.axes) {
      const int64_t taps = map_[tap].vectors;
      if (slide == tap || !is_own(slide) || !is_own(tap) || strips_[tap].sure_vectors < taps) continue;
      const Var& along = op_.axes[slide].index;
      const Var& within = op_.axes[tap].index;
      const int64_t stride = offset.coefficient_of(along) / offset.coefficient_of(within);
      const auto stays = [&](const Expr& expr) {
        const Var step = make_var("step", ScalarType::I64, {.lowest = -taps, .highest = taps});
        return !uses(substitute_and_simplify(expr, {{along, along + step}, {within, within - step * stride}}), step);
      };
      if (stride < 1 || stride >= taps || !stays(read) || !stays(runs.condition)) continue;
      runs.is_new = either(equal(strips_[slide].slot, index_constant(0)),
                           less_equal(index_constant(taps - stride), strips_[tap].slot));
      Axes others = runs.axes;
      std::erase_if(others, [&](size_t axis) { return axis == slide || axis == tap; });
      return simplify((strips_[slide].slot * stride + strips_[tap].slot) * count_points(others) + slot_in(others));
    }
  }
  return slot_in(runs.axes);
}

ThreadTile::Fetch ThreadTile::plan_fetch(const Expr& read, const Expr& condition, const Axes& axes) {
  const int64_t repeats = count_repeats(read, condition, axes);
  Fetch fetch{.read = read, .runs = plan_runs(read, condition, axes, repeats)};
  const int64_t bytes = bytes_of(read.type());
  if (fetch.runs.width / repeats * bytes < kWordBytes) fetch.runs.width = repeats;
  fetch.elements = fetch.runs.width / repeats;
  const int64_t per_place = fetch.elements > 1 ? ceil_div(kWordBytes, bytes) : 1;
  const Expr number = simplify(floor_div(number_elements(read, fetch.runs), repeats));
  const bool is_narrow = bytes < kWordBytes;
  const Buffer array =
      builder_.registers(read->buffer->name + (is_narrow ? "_words" : "_values"),
                         is_narrow ? ScalarType::U32 : read.type(), number->range.highest / per_place + 1);
  arrays_.insert(array);
  fetch.place = element(array, floor_div(number, per_place));
  if (is_narrow) {
    fetch.shift = simplify(cast(ScalarType::U32, floor_mod(number, per_place) * (8 * bytes)));
  }
  return fetch;
}

/// What is not read is zero.
void ThreadTile::emit(const Fetch& fetch) {
  const Expr& place = fetch.place;
  const auto set_to = [&](const Expr& value) -> Visitor {
    return [&, value](const Point& at) { builder_.store(substitute_and_simplify(place, at), evaluate_at(value, at)); };
  };
  const Expr zero = integer_constant(place.type(), 0);
  if (fetch.elements == 1) {
    for_each_run(fetch.runs, set_to(fetch.shift ? to_bits(fetch.read) : fetch.read), set_to(zero), {});
    return;
  }
  const auto load_run = [&](const Point& at) {
    builder_.copy(substitute_and_simplify(place, at), substitute_and_simplify(fetch.read, at), fetch.elements);
  };
  const auto clear_run = [&](const Point& at) {
    builder_.unrolled(
        "part", fetch.elements * bytes_of(fetch.read.type()) / bytes_of(place.type()),
        [&](const Expr& part) { builder_.store(element(place->buffer, substitute(place[0], at) + part), zero); });
  };
  for_each_run(fetch.runs, load_run, clear_run,
               set_to(fetch.shift ? either(place, call(Op::Shl, {to_bits(fetch.read), fetch.shift})) : fetch.read));
}

bool ThreadTile::may_read_unguarded(const Expr& read) const {
  const Buffer& buffer = read->buffer;
  if (buffer->role != BufferRole::Input || !buffer->strides.empty() || contains(read, Op::Checked) ||
      contains(read[0], Op::Read)) {
    return false;
  }
  // The last turn of a split axis is shorter than the range of its index says.
  ExprMap<Expr> unsplit;
  for (const Axis& axis : op_.axes) {
    if (axis.whole == 0) continue;
    unsplit[axis.index] = make_var(axis.name, ScalarType::I64, {.lowest = 0, .highest = axis.whole - 1}) - axis.origin;
  }
  return substitute_and_simplify(read[0], unsplit)->range.within(0, element_count(buffer) - 1);
}

std::vector<Expr> ThreadTile::load_ahead(const std::vector<Expr>& roots, const Axes& axes) {
  if (count_points(axes) == 1) return roots;
  ExprMap<Expr> loaded;
  ExprMap<Expr> conditions;
  std::vector<Fetch> fetches;
  for (const auto& [read, guard] : find_guarded_reads(roots)) {
    if (!is_in_memory(read) || fetches.size() == kMostReadsAhead) continue;
    // Waiting for the data that a guard depends on would double the latency.
    const Expr condition = contains(guard, Op::Read) && may_read_unguarded(read) ? bool_constant(true) : guard;
    const Fetch& fetch = fetches.emplace_back(
        plan_fetch(substitute(read, loaded), substitute(condition, loaded), axes_of_read(read, condition, axes)));
    loaded[read] = fetch.shift ? from_bits(read.type(), call(Op::Shr, {fetch.place, fetch.shift})) : fetch.place;
    conditions[read] = condition;
  }
  for_full_and_other_turns(axes, [&] {
    for (const Fetch& fetch : fetches) emit(fetch);
  });

  std::vector<Expr> results;
  for (const Expr& root : roots) {
    for (const Expr& choice : collect(root, Op::Select)) {
      const auto condition = conditions.find(uncast(choice[1]));
      const bool pads_with_zeros = condition != conditions.end() && condition->second == choice[0] &&
                                   choice[2] == integer_constant(choice.type(), 0) && !contains(choice[0], Op::Checked);
      if (pads_with_zeros) loaded.try_emplace(choice, substitute(choice[1], loaded));
    }
    results.push_back(substitute(root, loaded));
  }
  return results;
}

void ThreadTile::write(const Expr& place, const std::vector<Expr>& values) {
  if (!op_.atomic) {
    builder_.store(place, values.front());
    return;
  }
  builder_.add({LaneAtomic{
      .kind = op_.reduction->kind, .to = read(place->buffer, builder_.evaluate(place[0]), 1), .values = values}});
}

void ThreadTile::store(const Expr& place, const Expr& value, const Expr& condition, const Axes& axes) {
  const Expr zero = integer_constant(value.type(), 0);
  if (count_points(axes) == 1) {
    for_each_point(axes, [&](const Point& at) {
      builder_.branch(evaluate_at(and_then(inside(axes), condition), at),
                      [&] { write(substitute_and_simplify(place, at), {evaluate_at(value, at)}); });
    });
    return;
  }
  const std::vector<Expr> parts = load_ahead({simplify(select(condition, value, zero)), condition, place[0]}, axes);
  const Expr result = make_array(op_.name + "_results", value.type(), axes);
  set(result, parts[0], axes);

  const Expr address = read(place->buffer, parts[2], 1);
  const Runs runs = plan_runs(address, parts[1], axes);
  const auto store_some = [&](const Point& at, int64_t count) {
    const Expr to = substitute_and_simplify(address, at);
    const Expr from = substitute_and_simplify(result, at);
    if (count > 1 && !op_.atomic) {
      builder_.copy(to, from, count);
      return;
    }
    std::vector<Expr> values;
    values.reserve(static_cast<size_t>(count));
    for (int64_t lane = 0; lane < count; ++lane)
      values.push_back(builder_.evaluate(element(from->buffer, from[0] + lane)));
    write(to, values);
  };
  for_full_and_other_turns(axes, [&] {
    for_each_run(
        runs, [&](const Point& at) { store_some(at, runs.width); }, [](const Point&) {},
        [&](const Point& at) { store_some(at, 1); });
  });
}

}  // namespace tw
