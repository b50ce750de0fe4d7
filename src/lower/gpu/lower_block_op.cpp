#include "lower/gpu/lower_block_op.h"

#include <fmt/core.h>

#include <algorithm>

#include "expr/simplify.h"
#include "lower/gpu/combine_threads.h"
#include "lower/gpu/thread_tile.h"
#include "lower/vectorizer.h"
#include "support/integer.h"
#include "tile/neutral_element.h"

namespace tw {
namespace {

/// The device's compiler may unroll a loop this short, though each turn already has several points.
constexpr int64_t kMostFreeTurns = 3;

/// Whether an operation is `T = v if c else T`, and need not touch `T` where `c` fails.
bool is_conditional_store(const TileOp& op) {
  if (op.reduction || op.value.op() != Op::Select || op.value[2] != op.target) return false;
  return std::ranges::all_of(collect(op.target, Op::Checked),
                             [&](const Expr& check) { return always_evaluates(op.value[0], check); });
}

class BlockOpLowering {
 public:
  BlockOpLowering(const TileOp& op, const BlockPlan& plan, KernelBuilder& builder)
      : op_(op),
        plan_(plan.of(op)),
        builder_(builder),
        tile_(op, plan, builder),
        combined_(digits_of(op, plan_.map, true)),
        sets_registers_(plan.is_in_registers(op.target->buffer)),
        target_(tile_.locate(op.target)) {
    if (op.atomic && plan.is_private(op.target->buffer)) {
      fail(Code::Schedule,
           fmt::format("'{}' belongs to one thread, so '{}' cannot be atomic", op.target->buffer->name, op.name), {},
           "leave out the `atomic` step");
    }
    for (size_t axis = 0; axis < op.axes.size(); ++axis) {
      (op.axes[axis].kind == AxisKind::Reduce ? reduced_ : outer_).push_back(axis);
      all_.push_back(axis);
    }
    std::vector<ThreadDigit> digits = digits_of(op, plan_.map, false);
    const bool is_for_all = sets_registers_ || plan_.is_alone;
    finishes_ = is_for_all ? bool_constant(true) : is_first_with(digits, builder.thread());
    digits.insert(digits.end(), combined_.begin(), combined_.end());
    works_ = is_for_all ? bool_constant(true) : is_first_with(digits, builder.thread());
  }

  void emit() {
    builder_.branch(combined_.empty() ? works_ : bool_constant(true), [&] { emit_outer_loops(0); });
  }

 private:
  void repeat_turns(size_t axis, const Expr& first, const Expr& count, const LaneBuilder::Body& body) {
    const bool is_free = tile_.count_points(all_) == 1 || count->range.highest <= kMostFreeTurns;
    const auto emit_turn = [&](const Expr& turn) {
      tile_.enter_turn(axis, first + turn);
      body();
    };
    builder_.repeat(op_.axes[axis].name, count, emit_turn, is_free ? Unrolling::Free : Unrolling::Never);
  }

  void emit_outer_loops(size_t depth) {
    if (depth < outer_.size()) {
      repeat_turns(outer_[depth], index_constant(0), tile_.count_turns(outer_[depth]),
                   [&] { emit_outer_loops(depth + 1); });
    } else if (op_.reduction && !op_.atomic) {
      emit_reduction();
    } else if (is_conditional_store(op_) && !sets_registers_) {
      tile_.store(target_, tile_.locate(op_.value[1]), tile_.locate(op_.value[0]), outer_);
    } else {
      set_target(tile_.locate(op_.value));
    }
  }

  void set_target(const Expr& value) {
    if (sets_registers_) {
      // Every access to such a local has the same extents, so nothing reads the slots past them.
      tile_.set(target_, tile_.load_ahead({value}, outer_).front(), outer_);
    } else {
      tile_.store(target_, value, bool_constant(true), outer_);
    }
  }

  /// The element, for a point, of a new array of accumulators.
  Expr make_totals() {
    const ReduceKind kind = op_.reduction->kind;
    const ScalarType type = op_.value.type();
    // An update in a loop adds nothing but its terms.
    const Expr start = is_integer_constant(op_.reduction->first, 0) ? neutral_element(kind, type)
                                                                    : constant(type, identity_of(kind, type));
    Expr total = tile_.make_array(op_.name + "_total", type, outer_);
    tile_.set(total, start, outer_);
    return total;
  }

  [[nodiscard]] Expr combine(const Expr& a, const Expr& b) const {
    return call(combiner_of(op_.reduction->kind), {a, b});
  }

  void emit_reduction() {
    const Expr total = make_totals();
    if (combined_.empty()) {
      emit_reduce_loops(0, total);
      emit_finish(total);
      return;
    }
    builder_.branch(works_, [&] { emit_reduce_loops(0, total); });
    ThreadCombiner(combined_, builder_)
        .emit(builder_, op_.reduction->kind, total->buffer, plan_.partials, works_, finishes_);
    builder_.branch(finishes_, [&] { emit_finish(total); });
    const auto repeats = [&](size_t axis) { return tile_.count_turns(axis)->range.highest > 1; };
    if (plan_.partials && std::ranges::any_of(outer_, repeats)) builder_.barrier();
  }

  /// The terms that the Reduce axes from `depth` on add to one accumulator, if the first of them takes one turn.
  [[nodiscard]] int64_t count_terms_per_turn(size_t depth) const {
    int64_t terms = plan_.map[reduced_[depth]].slots();
    for (size_t inner = depth + 1; inner < reduced_.size(); ++inner) {
      const int64_t turns = std::max<int64_t>(tile_.count_turns(reduced_[inner])->range.highest, 1);
      terms = saturating_mul(terms, saturating_mul(turns, plan_.map[reduced_[inner]].slots()));
    }
    return terms;
  }

  void emit_reduce_loops(size_t depth, const Expr& total) {
    if (depth == reduced_.size()) {
      const Expr term = tile_.load_ahead({tile_.locate(op_.value)}, all_).front();
      tile_.set(total, combine(total, term), all_, reduced_);
      return;
    }
    const size_t axis = reduced_[depth];
    const Expr turns = tile_.count_turns(axis);
    const int64_t stretch = std::max<int64_t>(kLongestPlainSum / count_terms_per_turn(depth), 1);
    if (op_.reduction->kind != ReduceKind::Sum || !is_float(total.type()) || turns->range.highest <= stretch) {
      repeat_turns(axis, index_constant(0), turns, [&] { emit_reduce_loops(depth + 1, total); });
      return;
    }
    const auto emit_stretch = [&](const Expr& number) {
      const Expr partial = make_totals();
      repeat_turns(axis, number * stretch, simplify(minimum(turns - number * stretch, index_constant(stretch))),
                   [&] { emit_reduce_loops(depth + 1, partial); });
      tile_.set(total, total + partial, outer_);
    };
    builder_.repeat(op_.axes[axis].name + "_block", simplify(floor_div(turns + (stretch - 1), stretch)), emit_stretch,
                    Unrolling::Never);
  }

  void emit_finish(const Expr& total) {
    const Reduction& reduction = *op_.reduction;
    builder_.branch(
        reduction.first, [] {},
        [&] { tile_.set(total, combine(tile_.load_ahead({target_}, outer_).front(), total), outer_); });
    builder_.branch(
        reduction.finish == reduction.total ? bool_constant(true) : reduction.last,
        [&] { set_target(substitute(tile_.locate(reduction.finish), {{reduction.total, total}})); },
        [&] { set_target(total); });
  }

  const TileOp& op_;
  const OpPlan& plan_;
  KernelBuilder& builder_;
  ThreadTile tile_;
  std::vector<ThreadDigit> combined_;  // along the Reduce axes
  bool sets_registers_;
  Expr target_;
  ThreadTile::Axes outer_;
  ThreadTile::Axes reduced_;
  ThreadTile::Axes all_;
  Expr works_;     // whether this thread has points
  Expr finishes_;  // whether it sets the target
};

}  // namespace

void lower_block_op(const TileOp& op, const BlockPlan& plan, KernelBuilder& builder) {
  BlockOpLowering(op, plan, builder).emit();
}

}  // namespace tw
