#include "lower/lower_op.h"

#include <algorithm>
#include <numeric>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/interior.h"
#include "lower/prefetcher.h"
#include "lower/prepare.h"
#include "lower/register_tile.h"
#include "lower/segments.h"
#include "support/integer.h"
#include "tile/access.h"

namespace tw {
namespace {

/// For each point of a tile, its accumulators.
using Accumulators = std::vector<std::vector<Var>>;

/// Values that are computed in step, so that each hides the latency of the others. More would not fit the registers.
constexpr size_t kInterleavedValues = 4;
constexpr int64_t kAccumulatorsInFlight = 8;

/// One version of the innermost work: for an interior, or, with no slacks, for anywhere.
struct Version {
  Interior region;
  Expr value;  // prepared; with a reduction, it is already combined with `Reduction::total`
  std::vector<Axis> reduce_axes;
};

/// Whether the processor has masked loads and stores for all that the operation touches in vectors.
bool can_mask_tail(const TileOp& op, const CpuDescription& cpu) {
  const auto along = std::ranges::find_if(op.axes, [](const Axis& axis) { return axis.lanes > 1; });
  if (along == op.axes.end() || !along->extents.empty() || !cpu.has("avx2")) return false;
  return std::ranges::all_of(touched_by(op), [&](const Expr& access) {
    if (!uses(access, along->index)) return true;
    // A packed panel is contiguous along any one vector.
    const Var lane = make_var("lane", ScalarType::I64, {.lowest = 0, .highest = along->lanes - 1});
    const Var vector = make_var("vector", ScalarType::I64, along->index->range);
    const Expr offset = substitute_and_simplify(element_offset(access), {{along->index, vector * along->lanes + lane}});
    const int64_t stride = stride_in(offset, lane).value_or(0);
    const int bytes = bytes_of(access.type());
    return (stride == 1 || (stride == -1 && access != op.target)) && bytes * along->lanes <= cpu.vector_bytes &&
           (bytes >= 4 || cpu.has("avx512bw"));
  });
}

class OpLowering {
 public:
  OpLowering(const TileOp& op, const CpuDescription& cpu, LaneBuilder& builder)
      : op_(op),
        builder_(builder),
        registers_(cpu.vector_registers),
        masks_tail_(can_mask_tail(op, cpu)),
        prefetcher_(op, cpu, builder),
        target_(prepare(op.target, cpu)) {
    if (op.reduction) {
      finish_ = prepare(op.reduction->finish, cpu);
      negates_terms_ =
          op.reduction->kind == ReduceKind::Max && is_float(op.value.type()) && cpu.architecture == Architecture::X86;
    }
    std::vector<Interior> regions = find_interiors(op);
    regions.push_back({.value = op.value});
    for (const Interior& region : regions) {
      const Expr term = negates_terms_ ? call(Op::Neg, {region.value}) : region.value;
      Version version{.region = region,
                      .value = prepare(op.reduction ? call(combiner(), {op.reduction->total, term}) : term, cpu)};
      std::ranges::copy_if(op.axes, std::back_inserter(version.reduce_axes), is_reduced);
      // The edges are a small share of the time, and need not be a large share of the code.
      const bool is_edge = region.slacks.empty() && regions.size() > 1;
      for (Axis& axis : version.reduce_axes) axis.unroll = is_edge && axis.lanes == 1 ? 1 : axis.unroll;
      versions_.push_back(std::move(version));
    }
  }

  void emit_loops(size_t position = 0) {
    if (position == op_.axes.size()) {
      emit_tile();
      return;
    }
    const Axis& axis = op_.axes[position];
    if (is_reduced(axis)) {
      emit_loops(position + 1);
      return;
    }
    for (const Segment& segment : plan_segments(axis, op_.reduction.has_value(), masks_tail_)) {
      builder_.repeat(axis.name, segment.turns,
                      [&](const Expr& turn) { in_span(axis, segment, turn, [&] { emit_loops(position + 1); }); });
    }
  }

 private:
  static bool is_reduced(const Axis& axis) { return axis.kind == AxisKind::Reduce; }
  [[nodiscard]] ReduceKind accumulation() const { return negates_terms_ ? ReduceKind::Min : op_.reduction->kind; }
  [[nodiscard]] Op combiner() const { return combiner_of(accumulation()); }

  void in_span(const Axis& axis, const Segment& segment, const Expr& turn, const LaneBuilder::Body& body) {
    Span span{.axis = &axis, .first = simplify(segment.start + turn * segment.points), .points = segment.points};
    if (segment.is_masked) {
      const Expr left = cast(ScalarType::I32, simplify(axis.extent - span.first - (span.points - axis.lanes)));
      const Expr numbers = cast(ScalarType::I32, ramp(index_constant(0), 1, axis.lanes));
      span.mask = builder_.let(less(numbers, broadcast(left, axis.lanes)));
    }
    spans_.push_back(std::move(span));
    body();
    spans_.pop_back();
  }

  void emit_tile() {
    points_ = expand_points({TilePoint{}}, spans_, lane_indices_);
    prefetcher_.at_tile(points_);
    if (!op_.reduction) {
      prefetcher_.at_turn(points_);
      emit_versions([&](const Version& version) { emit_map(version.value, {}); });
      return;
    }
    const Accumulators accumulators = make_accumulators();
    emit_versions([&](const Version& version) { emit_reduce_loops(version, 0, accumulators); });
    std::vector<Var> totals;
    for (const std::vector<Var>& parts : accumulators) totals.push_back(builder_.make_register(combine_parts(parts)));
    emit_finish(totals);
  }

  void emit_versions(const std::function<void(const Version&)>& emit, size_t first = 0) {
    std::vector<Expr> firsts;
    std::vector<Expr> lasts;
    auto span = spans_.begin();
    for (const Axis& axis : op_.axes) {
      firsts.push_back(is_reduced(axis) ? index_constant(0) : span->first);
      lasts.push_back(is_reduced(axis) ? axis.extent - 1 : span->first + (span->points - 1));
      if (!is_reduced(axis)) ++span;
    }
    const Version& version = versions_[first];
    builder_.branch(
        holds_box(version.region, op_, firsts, lasts), [&] { emit(version); }, [&] { emit_versions(emit, first + 1); });
  }

  /// `expr` at a point, where `Reduction::total` has the value `total`.
  Expr emit_with_total(Vectorizer& vectorizer, const Expr& expr, TilePoint point, const Expr& total) const {
    const Var stand_in = make_var("total", total.type());
    vectorizer.assume(stand_in, total);
    point.indices[op_.reduction->total] = stand_in;
    return vectorizer.emit(point.at(expr), point.lanes);
  }

  /// Stores `value` at each point. Points never read what others of their tile write, so each is stored when it is
  /// ready.
  void emit_map(const Expr& value, const std::vector<Var>& totals) {
    Vectorizer vectorizer(builder_);
    transpose_reads(value, spans_, points_, builder_, vectorizer);
    for (size_t first = 0; first < points_.size(); first += kInterleavedValues) {
      std::vector<Expr> results;
      builder_.interleaved([&] {
        for (size_t i = first; i < std::min(first + kInterleavedValues, points_.size()); ++i) {
          const TilePoint& point = points_[i];
          results.push_back(totals.empty() ? vectorizer.emit(point.at(value), point.lanes)
                                           : emit_with_total(vectorizer, value, point, totals[i]));
        }
      });
      for (size_t i = 0; i < results.size(); ++i) emit_write(vectorizer, points_[first + i], results[i]);
    }
  }

  void emit_write(Vectorizer& vectorizer, const TilePoint& point, const Expr& value) {
    const Lanes& lanes = point.lanes;
    const Expr offset = point.at(target_[0]);
    const int64_t stride = lanes.index ? stride_in(offset, lanes.index).value_or(0) : 0;
    Expr address = stride == 0 ? offset : at_first_lane(offset, lanes);
    address = vectorizer.emit(address, lanes);
    if (stride != 0 && stride != 1) address = ramp(address, stride, lanes.count);
    builder_.add({LaneWrite{.buffer = target_->buffer,
                            .offset = address,
                            .value = broadcast(value, lanes.count),
                            .lanes = lanes.active,
                            .streams = op_.streams && (!op_.reduction || is_integer_constant(op_.reduction->last, 1)),
                            .mask = lanes.mask}});
  }

  /// Unrolled steps of the reduction have accumulators of their own where the tile has too few to hide an add's
  /// latency.
  [[nodiscard]] int64_t accumulators_per_point() const {
    const std::vector<Axis>& reduced = versions_.front().reduce_axes;
    for (const Axis& axis : reduced) {
      if (axis.lanes > 1) return std::clamp<int64_t>(ceil_div(axis.largest_extent(), axis.lanes), 1, axis.unroll);
    }
    if (reduced.empty() || point_count(op_, AxisKind::Reduce) < 4 * kAccumulatorsInFlight) return 1;
    return std::clamp<int64_t>(kAccumulatorsInFlight / std::ssize(points_), 1, reduced.back().unroll);
  }

  Accumulators make_accumulators() {
    const ScalarType type = op_.value.type();
    Expr start = constant(type, identity_of(accumulation(), type));
    // An update in a loop adds nothing but its terms, and only -0 leaves every float as it is.
    if (combiner() == Op::Add && is_integer_constant(op_.reduction->first, 0)) start = real_constant(type, -0.0);
    const int lanes = op_.axes.empty() ? 1 : std::ranges::max(op_.axes, {}, &Axis::lanes).lanes;
    const int64_t count = accumulators_per_point();
    Accumulators accumulators(points_.size());
    for (std::vector<Var>& parts : accumulators) {
      for (int64_t i = 0; i < count; ++i) parts.push_back(builder_.make_register(broadcast(start, lanes)));
    }
    return accumulators;
  }

  /// The terms that the axes from `position` on add to one accumulator.
  static int64_t count_terms(const Version& version, size_t position) {
    int64_t terms = 1;
    for (; position < version.reduce_axes.size(); ++position) {
      const Axis& axis = version.reduce_axes[position];
      const int64_t spread = axis.lanes > 1 ? axis.lanes * axis.unroll : 1;
      terms = saturating_mul(terms, std::max<int64_t>(ceil_div(axis.largest_extent(), spread), 1));
    }
    return terms;
  }

  void emit_reduce_loops(const Version& version, size_t position, const Accumulators& accumulators) {
    if (position == version.reduce_axes.size()) {
      emit_terms(version, accumulators);
      return;
    }
    const Axis& axis = version.reduce_axes[position];
    const bool is_long =
        combiner() == Op::Add && is_float(op_.value.type()) && count_terms(version, position) > kLongestPlainSum;
    const int64_t terms_per_turn = saturating_mul(count_terms(version, position + 1), axis.lanes > 1 ? 1 : axis.unroll);
    const int64_t block = std::max<int64_t>(kLongestPlainSum / terms_per_turn, 1);
    for (const Segment& segment : plan_segments(axis, false, masks_tail_)) {
      const auto emit_turns = [&](const Expr& first, const Expr& count, const Accumulators& into) {
        builder_.repeat(axis.name, simplify(count), [&](const Expr& turn) {
          in_span(axis, segment, first + turn, [&] { emit_reduce_loops(version, position + 1, into); });
        });
      };
      if (!is_long || segment.turns->range.highest <= block) {
        emit_turns(index_constant(0), segment.turns, accumulators);
        continue;
      }
      builder_.repeat(axis.name + "_block", simplify(floor_div(segment.turns + (block - 1), block)),
                      [&](const Expr& turn) {
                        const Accumulators partial = make_accumulators();
                        emit_turns(turn * block, minimum(segment.turns - turn * block, index_constant(block)), partial);
                        add_into(accumulators, partial);
                      });
    }
  }

  void add_into(const Accumulators& totals, const Accumulators& partial) {
    for (size_t point = 0; point < totals.size(); ++point) {
      for (size_t i = 0; i < totals[point].size(); ++i)
        builder_.assign(totals[point][i], totals[point][i] + partial[point][i]);
    }
  }

  void emit_terms(const Version& version, const Accumulators& accumulators) {
    const std::vector<Span> reduced(spans_.end() - static_cast<ptrdiff_t>(version.reduce_axes.size()), spans_.end());
    const bool across_lanes = std::ranges::any_of(reduced, [](const Span& span) { return span.axis->lanes > 1; });
    const std::vector<TilePoint> terms = expand_points(points_, reduced, lane_indices_);
    prefetcher_.at_turn(terms);
    std::optional<Vectorizer> vectorizer(builder_);
    // Steps of a sliding window read the same elements. Keeping those would push accumulators out of the registers.
    const bool fills_registers = 2 * std::ssize(points_) > registers_;
    if (!fills_registers) transpose_reads(version.value, spans_, terms, builder_, *vectorizer);
    // One step of the reduction for the whole tile, then the next: so few loaded values are alive at once.
    const size_t steps = terms.size() / points_.size();
    std::vector<Expr> running(points_.size() * accumulators[0].size());
    const std::vector<size_t> order = thrifty_order(points_);
    const auto emit_step = [&](size_t step) {
      if (fills_registers && step > 0) {
        builder_.add({LaneForget{}});
        vectorizer.emplace(builder_);
      }
      for (const size_t point : order) {
        const TilePoint& term = terms[point * steps + step];
        const size_t part = across_lanes ? term.vector_number : step % accumulators[point].size();
        Expr& total = running[part * points_.size() + point];
        if (!total) total = builder_.let(accumulators[point][part]);
        const Expr after = broadcast(emit_with_total(*vectorizer, version.value, term, total), total.lanes());
        const Expr tail = across_lanes ? term.lanes.tail_mask() : Expr();
        total = tail ? builder_.let(select(tail, after, total)) : after;
      }
    };
    if (terms.size() <= kInterleavedValues) {
      builder_.interleaved([&] {
        for (size_t step = 0; step < steps; ++step) emit_step(step);
      });
    } else {
      for (size_t step = 0; step < steps; ++step) emit_step(step);
    }
    for (size_t i = 0; i < running.size(); ++i) {
      if (running[i]) builder_.assign(accumulators[i % points_.size()][i / points_.size()], running[i]);
    }
  }

  Expr combine_parts(std::vector<Expr> parts) {
    for (size_t next = 0; next + 1 < parts.size(); next += 2) {
      parts.push_back(builder_.let(call(combiner(), {parts[next], parts[next + 1]})));
    }
    Expr total = parts.back();
    while (points_[0].lanes.count == 1 && total.lanes() > 1) {
      std::vector<int> low(static_cast<size_t>(total.lanes() / 2));
      std::vector<int> high = low;
      std::iota(low.begin(), low.end(), 0);
      std::iota(high.begin(), high.end(), total.lanes() / 2);
      total = builder_.let(call(combiner(), {shuffle({total}, low), shuffle({total}, high)}));
    }
    return negates_terms_ ? call(Op::Neg, {total}) : total;
  }

  void emit_finish(const std::vector<Var>& totals) {
    const Reduction& reduction = *op_.reduction;
    builder_.branch(
        reduction.first, [] {},
        [&] {
          Vectorizer vectorizer(builder_);
          const Expr carried = call(combiner_of(reduction.kind), {target_, reduction.total});
          for (size_t i = 0; i < totals.size(); ++i) {
            builder_.assign(totals[i], emit_with_total(vectorizer, carried, points_[i], builder_.let(totals[i])));
          }
        });
    builder_.branch(
        finish_ == reduction.total ? bool_constant(true) : reduction.last, [&] { emit_map(finish_, totals); },
        [&] { emit_map(reduction.total, totals); });
  }

  const TileOp& op_;
  LaneBuilder& builder_;
  int registers_;
  bool masks_tail_;
  Prefetcher prefetcher_;
  Expr target_;
  Expr finish_;
  std::vector<Version> versions_;
  bool negates_terms_ = false;  // on x86, a minimum that keeps NaN and the sign of zero is much cheaper than a maximum

  LaneIndices lane_indices_;
  std::vector<Span> spans_;        // of the loops that are open, outermost first
  std::vector<TilePoint> points_;  // of the current tile, without its Reduce axes
};

}  // namespace

void lower_op(const TileOp& op, const CpuDescription& cpu, LaneBuilder& builder) {
  OpLowering(op, cpu, builder).emit_loops();
}

}  // namespace tw
