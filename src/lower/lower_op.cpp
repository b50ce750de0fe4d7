#include "lower/lower_op.h"

#include <algorithm>
#include <numeric>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "lower/interior.h"
#include "lower/prefetches.h"
#include "lower/prepare.h"
#include "lower/register_tile.h"
#include "lower/segments.h"
#include "support/integer.h"

namespace tw {
namespace {

/// For each point of a tile, its accumulators: one for each unrolled vector of a vectorised Reduce axis, else one.
using Accumulators = std::vector<std::vector<Var>>;

/// One version of the innermost work: for the interior, or for anywhere.
struct Version {
  Expr value;  // prepared; with a reduction, it is already combined with `Reduction::total`
  std::vector<Axis> reduce_axes;
};

class OpLowering {
 public:
  OpLowering(const TileOp& op, const std::vector<const TileLoop*>& loops, const CpuDescription& cpu,
             LaneBuilder& builder)
      : op_(op), builder_(builder), interior_(find_interior(op)), target_(prepare(op.target, cpu)) {
    std::ranges::copy_if(op.axes, std::back_inserter(inside_.reduce_axes), is_reduced);
    const auto innermost = [&](const Expr& value) {
      return prepare(op.reduction ? call(combiner(), {op.reduction->total, value}) : value, cpu);
    };
    inside_.value = innermost(interior_.value);
    anywhere_ = inside_;
    if (!interior_.slacks.empty()) {
      anywhere_.value = innermost(op.value);
      // The edges are a small share of the time, and need not be a large share of the code.
      for (Axis& axis : anywhere_.reduce_axes) axis.unroll = axis.lanes > 1 ? axis.unroll : 1;
    }
    if (op.reduction) finish_ = prepare(op.reduction->finish, cpu);
    for (const Expr& access : plan_prefetches(op, loops)) {
      const auto moves_it = [&](const Axis& axis) { return uses(access, axis.index); };
      (std::ranges::any_of(inside_.reduce_axes, moves_it) ? term_prefetches_ : tile_prefetches_).push_back(access);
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
    for (const Segment& segment : plan_segments(axis, op_.reduction.has_value())) {
      builder_.repeat(axis.name, segment.turns,
                      [&](const Expr& turn) { in_span(axis, segment, turn, [&] { emit_loops(position + 1); }); });
    }
  }

 private:
  static bool is_reduced(const Axis& axis) { return axis.kind == AxisKind::Reduce; }
  [[nodiscard]] Op combiner() const { return combiner_of(op_.reduction->kind); }

  void in_span(const Axis& axis, const Segment& segment, const Expr& turn, const LaneBuilder::Body& body) {
    spans_.push_back(
        {.axis = &axis, .first = simplify(segment.start + turn * segment.points), .points = segment.points});
    body();
    spans_.pop_back();
  }

  void emit_tile() {
    points_ = expand_points({TilePoint{}}, spans_, lane_indices_);
    emit_prefetches(tile_prefetches_, points_, builder_);
    if (!op_.reduction) {
      emit_versions([&](const Version& version) { emit_map(version.value, {}); });
      return;
    }
    const Accumulators accumulators = make_accumulators();
    emit_versions([&](const Version& version) { emit_reduce_loops(version, 0, accumulators); });
    std::vector<Var> totals;
    for (const std::vector<Var>& parts : accumulators) totals.push_back(builder_.make_register(combine_parts(parts)));
    emit_finish(totals);
  }

  void emit_versions(const std::function<void(const Version&)>& emit) {
    std::vector<Expr> firsts;
    std::vector<Expr> lasts;
    auto span = spans_.begin();
    for (const Axis& axis : op_.axes) {
      firsts.push_back(is_reduced(axis) ? index_constant(0) : span->first);
      lasts.push_back(is_reduced(axis) ? axis.extent - 1 : span->first + (span->points - 1));
      if (!is_reduced(axis)) ++span;
    }
    builder_.branch(holds_box(interior_, op_, firsts, lasts), [&] { emit(inside_); }, [&] { emit(anywhere_); });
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
    for (size_t i = 0; i < points_.size(); ++i) {
      const TilePoint& point = points_[i];
      const Expr result = totals.empty() ? vectorizer.emit(point.at(value), point.lanes)
                                         : emit_with_total(vectorizer, value, point, totals[i]);
      emit_write(vectorizer, point, result);
    }
  }

  void emit_write(Vectorizer& vectorizer, const TilePoint& point, const Expr& value) {
    const Lanes& lanes = point.lanes;
    const Expr offset = point.at(target_[0]);
    const int64_t stride = lanes.index ? stride_in(offset, lanes.index).value_or(0) : 0;
    Expr address = stride == 0 ? offset : substitute_and_simplify(offset, {{lanes.index, index_constant(0)}});
    address = vectorizer.emit(address, lanes);
    if (stride != 0 && stride != 1) address = ramp(address, stride, lanes.count);
    builder_.add(
        {LaneWrite{.buffer = target_->buffer,
                   .offset = address,
                   .value = broadcast(value, lanes.count),
                   .lanes = lanes.active,
                   .streams = op_.streams && (!op_.reduction || is_integer_constant(op_.reduction->last, 1))}});
  }

  Accumulators make_accumulators() {
    const ScalarType type = op_.value.type();
    Expr start = constant(type, identity_of(op_.reduction->kind, type));
    // An update in a loop adds nothing but its terms, and only -0 leaves every float as it is.
    if (combiner() == Op::Add && is_integer_constant(op_.reduction->first, 0)) start = real_constant(type, -0.0);
    int lanes = 1;
    int64_t count = 1;
    for (const Axis& axis : op_.axes) {
      lanes = std::max(lanes, axis.lanes);
      if (axis.lanes > 1 && is_reduced(axis))
        count = std::clamp<int64_t>(ceil_div(axis.largest_extent(), axis.lanes), 1, axis.unroll);
    }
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
    for (const Segment& segment : plan_segments(axis, false)) {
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
    emit_prefetches(term_prefetches_, terms, builder_);
    Vectorizer vectorizer(builder_);
    transpose_reads(version.value, spans_, terms, builder_, vectorizer);
    // One step of the reduction for the whole tile, then the next: so few loaded values are alive at once.
    const size_t steps = terms.size() / points_.size();
    for (size_t step = 0; step < steps; ++step) {
      for (size_t point = 0; point < points_.size(); ++point) {
        const TilePoint& term = terms[point * steps + step];
        const Var& accumulator = accumulators[point][across_lanes ? term.vector_number : 0];
        const Expr before = builder_.let(accumulator);
        Expr after = emit_with_total(vectorizer, version.value, term, before);
        if (across_lanes && term.lanes.active < term.lanes.count) {
          after = select(prefix_mask(term.lanes.active, term.lanes.count), broadcast(after, term.lanes.count), before);
        }
        builder_.assign(accumulator, after);
      }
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
    return total;
  }

  void emit_finish(const std::vector<Var>& totals) {
    const Reduction& reduction = *op_.reduction;
    builder_.branch(
        reduction.first, [] {},
        [&] {
          Vectorizer vectorizer(builder_);
          const Expr carried = call(combiner(), {target_, reduction.total});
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
  Interior interior_;
  Expr target_;
  Expr finish_;
  Version inside_;
  Version anywhere_;
  std::vector<Expr> tile_prefetches_;
  std::vector<Expr> term_prefetches_;

  LaneIndices lane_indices_;
  std::vector<Span> spans_;        // of the loops that are open, outermost first
  std::vector<TilePoint> points_;  // of the current tile, without its Reduce axes
};

}  // namespace

void lower_op(const TileOp& op, const std::vector<const TileLoop*>& loops, const CpuDescription& cpu,
              LaneBuilder& builder) {
  OpLowering(op, loops, cpu, builder).emit_loops();
}

}  // namespace tw
