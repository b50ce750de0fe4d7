#include <algorithm>

#include "expr/simplify.h"
#include "lower/gpu/guards.h"
#include "lower/gpu/thread_tile.h"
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

ThreadTile::Runs ThreadTile::plan_runs(const Expr& place, const Expr& condition, const Axes& axes) const {
  Runs runs{.axes = axes, .guard = and_then(inside(axes), condition)};
  const int64_t widest = std::min<int64_t>(count_lanes(axes), kGpuVectorBytes / bytes_of(place.type()));
  for (int64_t width = widest; width > 1; width /= 2) {
    const Var lane = any_below(width);
    const Point point = any_point(axes, lane);
    const LaneVariation variation = variation_of(substitute_and_simplify(runs.guard, point), lane, width);
    if (variation != LaneVariation::Any &&
        is_aligned_run(substitute_and_simplify(place, point), lane, width, builder_.context().alignments)) {
      runs.width = width;
      runs.may_be_partial = variation == LaneVariation::Convex;
      break;
    }
  }
  return runs;
}

void ThreadTile::for_each_run(const Runs& runs, const Visitor& whole, const Visitor& broken, const Visitor& single) {
  std::vector<Expr> vectors;
  const auto emit_run = [&](const Expr& run) {
    const auto at = [&](const Expr& lane) { return point_at(runs.axes, vectors, run * runs.width + lane); };
    const Point first = at(index_constant(0));
    Expr is_whole = substitute(runs.guard, first);
    if (runs.may_be_partial) is_whole = and_then(is_whole, substitute(runs.guard, at(index_constant(runs.width - 1))));
    builder_.branch(
        builder_.evaluate(simplify(is_whole)), [&] { whole(first); },
        [&] {
          broken(first);
          builder_.unrolled("lane", runs.may_be_partial ? runs.width : 0, [&](const Expr& lane) {
            const Point point = at(lane);
            builder_.branch(evaluate_at(runs.guard, point), [&] { single(point); });
          });
        });
  };
  for_each_vector(runs.axes, vectors,
                  [&] { builder_.unrolled("lane", count_lanes(runs.axes) / runs.width, emit_run); });
}

/// Narrow elements stay in their words until they are used. Taking them apart in the branch that loads them would wait
/// for each load before the next is issued.
Expr ThreadTile::load_packed(const Expr& read, const Runs& runs) {
  const int64_t per_word = kWordBytes / bytes_of(read.type());
  const Buffer words =
      builder_.registers(read->buffer->name + "_words", ScalarType::U32, count_points(runs.axes) / per_word);
  arrays_.insert(words);
  const Expr slot = slot_in(runs.axes);
  const Expr word = element(words, floor_div(slot, per_word));
  const Expr shift = cast(ScalarType::U32, floor_mod(slot, per_word) * bits_of(read.type()));
  for_each_run(
      runs,
      [&](const Point& at) {
        builder_.copy(substitute_and_simplify(word, at), substitute_and_simplify(read, at), runs.width);
      },
      [&](const Point& at) {
        builder_.unrolled("word", runs.width / per_word, [&](const Expr& next) {
          builder_.store(element(words, substitute(word[0], at) + next), integer_constant(ScalarType::U32, 0));
        });
      },
      [&](const Point& at) {
        builder_.store(substitute_and_simplify(word, at),
                       evaluate_at(either(word, call(Op::Shl, {to_bits(read), shift})), at));
      });
  return from_bits(read.type(), call(Op::Shr, {word, shift}));
}

Expr ThreadTile::load_for_all_lanes(const Expr& read, const Expr& condition, const Axes& axes) {
  const int64_t lanes = count_lanes(axes);
  const Var lane = any_below(lanes);
  const Point point = any_point(axes, lane);
  if (lanes == 1 || uses(substitute_and_simplify(read, point), lane) ||
      variation_of(substitute_and_simplify(condition, point), lane, lanes) != LaneVariation::None) {
    return {};
  }
  const Buffer array = builder_.registers(read->buffer->name + "_values", read.type(), count_points(axes) / lanes);
  arrays_.insert(array);
  Expr slot = element(array, floor_div(slot_in(axes), lanes));
  const auto set_to = [&](const Expr& value) {
    return [&, value](const Point& at) { builder_.store(substitute_and_simplify(slot, at), evaluate_at(value, at)); };
  };
  for_each_run({.axes = axes, .guard = and_then(inside(axes), condition), .width = lanes}, set_to(read),
               set_to(integer_constant(read.type(), 0)), {});
  return slot;
}

/// Gives what stands for the read: zero where `condition` fails.
Expr ThreadTile::load_array(const Expr& read, const Expr& condition, const Axes& axes) {
  if (Expr slot = load_for_all_lanes(read, condition, axes)) return slot;
  const Runs runs = plan_runs(read, condition, axes);
  const int bytes = bytes_of(read.type());
  if (bytes < kWordBytes && runs.width * bytes >= kWordBytes) return load_packed(read, runs);
  Expr slot = make_array(read->buffer->name + "_values", read.type(), axes);
  const auto load_one = [&](const Point& at) {
    builder_.store(substitute_and_simplify(slot, at), evaluate_at(read, at));
  };
  const auto load_run = [&](const Point& at) {
    builder_.copy(substitute_and_simplify(slot, at), substitute_and_simplify(read, at), runs.width);
  };
  const auto clear_run = [&](const Point& at) {
    builder_.unrolled("lane", runs.width, [&](const Expr& lane) {
      builder_.store(element(slot->buffer, substitute(slot[0], at) + lane), integer_constant(read.type(), 0));
    });
  };
  for_each_run(runs, runs.width > 1 ? Visitor(load_run) : Visitor(load_one), clear_run, load_one);
  return slot;
}

bool ThreadTile::may_read_unguarded(const Expr& read) const {
  const Buffer& buffer = read->buffer;
  if (buffer->role != BufferRole::Input || !buffer->strides.empty() || contains(read, Op::Checked)) return false;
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
  for (const auto& [read, guard] : find_guarded_reads(roots)) {
    if (!is_in_memory(read) || loaded.size() == kMostReadsAhead) continue;
    // Waiting for the data that a guard depends on would double the latency.
    const Expr condition = contains(guard, Op::Read) && may_read_unguarded(read) ? bool_constant(true) : guard;
    Axes used = axes;
    // Another thread may be storing an element of the target that no point of this one would read.
    std::erase_if(used, [&](size_t axis) {
      const auto moves = [&](const Expr& expr) {
        return uses(expr, op_.axes[axis].index) || uses(expr, strips_[axis].slot);
      };
      return !moves(read) && !moves(condition) && (read->buffer != target_ || op_.axes[axis].kind == AxisKind::Reduce);
    });
    const Expr slot = load_array(substitute(read, loaded), substitute(condition, loaded), used);
    loaded[read] = slot;
    conditions[read] = condition;
  }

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
  for_each_run(
      runs, [&](const Point& at) { store_some(at, runs.width); }, [](const Point&) {},
      [&](const Point& at) { store_some(at, 1); });
}

}  // namespace tw
