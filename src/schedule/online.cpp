#include "schedule/online.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include "expr/simplify.h"
#include "schedule/lookup.h"
#include "support/integer.h"
#include "tile/dataflow.h"
#include "tile/masks.h"
#include "tile/names.h"
#include "tile/online_group.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// The same points with indices of its own and no shape, for an operation that was copied or newly put together.
TileOp unshaped(TileOp op) {
  ExprMap<Expr> renewed;
  for (Axis& axis : op.axes) {
    Axis twin = make_axis(axis.name, axis.extent, axis.kind, axis.extents);
    twin.origin = axis.origin;
    twin.whole = axis.whole;
    renewed[axis.index] = twin.index;
    axis = std::move(twin);
  }
  substitute_in(op, renewed);
  return op;
}

std::vector<Axis> parallel_axes(const TileOp& op) {
  std::vector<Axis> axes = op.axes;
  std::erase_if(axes, [](const Axis& axis) { return axis.kind != AxisKind::Parallel; });
  return axes;
}

Expr is_infinite(const Expr& value) {
  return equal(call(Op::Abs, {value}), real_constant(value.type(), std::numeric_limits<double>::infinity()));
}

class OnlineRewrite {
 public:
  OnlineRewrite(TileProgram& program, TileBlock& block, OnlineGroup group, int64_t size, const std::string& loop_name)
      : block_(block),
        group_(std::move(group)),
        top_(op(group_.top)),
        type_(top_.value.type()),
        size_(std::min(size, scanned_axis(top_).largest_extent())),
        names_(names_in(program)),
        loop_{.name = loop_name} {
    names_.reserve(loop_name);
  }

  void run() {
    bound_loop();
    add_scores();
    add_top();
    for (size_t position = group_.first; position <= group_.last; ++position) {
      const auto sum = std::ranges::find(group_.sums, position, &WeightedSum::position);
      if (sum != group_.sums.end()) {
        add_sum(*sum);
      } else if (position == group_.top) {
        finish_top();
      } else if (std::ranges::count(group_.bystanders, position) > 0) {
        before_.push_back(block_.statements[position]);
      } else if (std::ranges::count(group_.scores, position) + std::ranges::count(group_.weights, position) > 0) {
        std::erase(block_.locals, op(position).target->buffer);
      } else {
        after_.push_back(block_.statements[position]);
      }
    }
    std::ranges::move(starts_, std::back_inserter(before_));
    before_.push_back({std::move(loop_)});
    std::ranges::move(after_, std::back_inserter(before_));
    const auto first = block_.statements.begin() + static_cast<ptrdiff_t>(group_.first);
    const auto gap = block_.statements.erase(first, first + static_cast<ptrdiff_t>(group_.last - group_.first + 1));
    block_.statements.insert(gap, before_.begin(), before_.end());
  }

 private:
  [[nodiscard]] const TileOp& op(size_t position) const { return std::get<TileOp>(block_.statements[position].node); }

  [[nodiscard]] bool checks_subscripts() const {
    const auto checks = [&](size_t position) {
      const TileOp& member = op(position);
      return contains(without_group_buffers(block_, group_, member.value), Op::Checked);
    };
    return checks(group_.top) || std::ranges::any_of(group_.sums, checks, &WeightedSum::position);
  }

  /// Two stretches make one range of turns, which jumps over the gap between them.
  void bound_loop() {
    const Axis& scanned = scanned_axis(top_);
    const int64_t count = ceil_div(scanned.largest_extent(), size_);
    loop_.index = make_var(loop_.name, ScalarType::I64, {.lowest = 0, .highest = count - 1});
    // A subscript out of range must fail even in a term that counts for nothing.
    std::vector<Stretch> parts = {{.begin = index_constant(0), .end = scanned.extent}};
    if (!checks_subscripts())
      parts = unmasked_stretches(top_, scanned, without_group_buffers(block_, group_, top_.value));
    for (Stretch& part : parts)
      part = {.begin = simplify(floor_div(part.begin, size_)),
              .end = simplify(floor_div(part.end + (size_ - 1), size_))};
    loop_.begin = parts[0].begin;
    loop_.end = parts[0].end;
    origin_ = simplify(loop_.index * size_);
    if (parts.size() == 1) return;
    for (Stretch& part : parts) part.end = maximum(part.begin, part.end);
    const Expr gap_begin = minimum(parts[0].end, parts[1].end);
    const Expr gap = maximum(maximum(parts[0].begin, parts[1].begin) - gap_begin, index_constant(0));
    loop_.begin = simplify(minimum(parts[0].begin, parts[1].begin));
    loop_.end = simplify(maximum(parts[0].end, parts[1].end) - gap);
    const Expr jumped = minimum(loop_.index + gap, floor_div(scanned.extent - 1, size_));
    origin_ = simplify(select(less(loop_.index, gap_begin), loop_.index, jumped) * size_);
  }

  /// Adds an operation to the loop, with one turn's points of the axis whose index is `scanned`.
  void add_narrowed(TileOp op, const Var& scanned) {
    Axis& axis = *std::ranges::find(op.axes, scanned, &Axis::index);
    Axis part = part_of(make_axis(axis.name, scanned_axis(top_).extent, axis.kind), origin_, size_);
    part.origin = simplify(axis.origin + origin_);
    part.whole = axis.whole;
    transform_expressions(op,
                          [&](const Expr& root) { return rewrite(root, [&](const Expr& e) { return in_part(e); }); });
    substitute_in(op, {{scanned, origin_ + part.index}});
    axis = std::move(part);
    op.prefetches.clear();
    add(loop_.body.statements, std::move(op));
  }

  [[nodiscard]] Expr in_part(const Expr& access) const {
    const auto found = access.op() == Op::Load ? parts_.find(access->buffer) : parts_.end();
    if (found == parts_.end()) return access;
    std::vector<Expr> subscripts = access->operands;
    subscripts[found->second.dimension] = subscripts[found->second.dimension] - origin_;
    return load(found->second.buffer, std::move(subscripts), access->loc);
  }

  static void add(std::vector<TileStatement>& statements, TileOp op) {
    statements.push_back({unshaped(std::move(op))});
  }

  /// The element of a new buffer at each point of `axes`.
  Expr allocate(TileBlock& owner, const std::string& name, const std::vector<Axis>& axes) {
    BufferNode node{.name = names_.claim(name), .type = type_};
    std::vector<Expr> subscripts;
    for (const Axis& axis : axes) {
      if (axis.largest_extent() == 1) continue;
      const bool is_scanned = axis.index == scanned_axis(top_).index;
      node.shape.push_back(is_scanned ? index_constant(size_) : capacity_of(axis));
      subscripts.push_back(is_scanned ? axis.index - origin_ : axis.index);
    }
    owner.locals.push_back(make_buffer(std::move(node)));
    return load(owner.locals.back(), std::move(subscripts));
  }

  static TileOp map(const std::vector<Axis>& axes, const Expr& target, const Expr& value,
                    const std::string& name = {}) {
    return {.name = name.empty() ? target->buffer->name : name, .axes = axes, .target = target, .value = value};
  }

  [[nodiscard]] std::vector<Axis> score_axes() const {
    std::vector<Axis> axes = top_.axes;
    for (Axis& axis : axes) axis.kind = AxisKind::Parallel;
    return axes;
  }

  /// The last score, if it can take the rest of the maximum's value as its finish because nothing else reads it.
  [[nodiscard]] Expr absorbing_access() const {
    if (group_.scores.empty() || top_.value.op() == Op::Load) return {};
    const Expr& target = op(group_.scores.back()).target;
    const std::vector<Expr> accesses = loads_of(top_, target->buffer);
    const auto reads_it = [&](const WeightedSum& sum) { return reads(sum.term, target->buffer); };
    const bool is_free = accesses.size() == 1 && target.type() == type_ &&
                         std::ranges::none_of(group_.sums, reads_it) &&
                         point_count(op(group_.scores.back()), AxisKind::Parallel) == point_count(top_);
    return is_free ? accesses[0] : Expr();
  }

  /// The maximum and the weights must see the same bits, so a score that takes arithmetic is stored.
  void add_scores() {
    score_ = top_.value;
    const Expr absorbing = absorbing_access();
    for (const size_t position : group_.scores) {
      TileOp producer = op(position);
      const size_t dimension = group_.score_dimensions.at(producer.target->buffer);
      BufferNode node = *producer.target->buffer;
      node.shape[dimension] = index_constant(size_);
      loop_.body.locals.push_back(make_buffer(std::move(node)));
      parts_[producer.target->buffer] = {.buffer = loop_.body.locals.back(), .dimension = dimension};
      if (absorbing && position == group_.scores.back()) {
        Expr& stored = producer.reduction ? producer.reduction->finish : producer.value;
        ExprMap<Expr> point = {{absorbing, stored}};
        for (size_t i = 0; i < absorbing->operands.size(); ++i) {
          if (absorbing[i].op() == Op::Var) point[absorbing[i]] = producer.target[i];
        }
        stored = substitute(std::exchange(score_, absorbing), point);
      }
      const Var scanned = producer.target[dimension];
      add_narrowed(std::move(producer), scanned);
    }
    if (score_.op() == Op::Load) return;
    const Expr stored = allocate(loop_.body, top_.name + "_score", score_axes());
    add_narrowed(map(score_axes(), stored, std::exchange(score_, stored)), scanned_axis(top_).index);
  }

  [[nodiscard]] Expr weight_of(const Expr& gap) const {
    return call(Op::Exp, {substitute(group_.tempered, {{group_.score, gap}})});
  }

  void add_top() {
    const std::vector<Axis> rows = parallel_axes(top_);
    const Var& scanned = scanned_axis(top_).index;
    const Expr lowest = real_constant(type_, -std::numeric_limits<double>::infinity());
    const bool holds_itself =
        top_.reduction->finish == top_.reduction->total && std::ranges::count(block_.locals, top_.target->buffer) > 0;
    running_ = holds_itself ? top_.target : allocate(block_, top_.name + "_running", rows);
    add(starts_, map(rows, running_, lowest, names_.claim(top_.name + "_start")));

    TileOp next = map(top_.axes, allocate(loop_.body, top_.name + "_next", rows), score_);
    next.reduction = plain_reduction(ReduceKind::Max, type_);
    next.reduction->finish = maximum(running_, next.reduction->total);
    add_narrowed(next, scanned);
    // An infinite shift would make NaN of weights that are 0 under a mask, or infinite in a kernel that avoids it.
    const Expr shift = allocate(loop_.body, top_.name + "_shift", rows);
    add(loop_.body.statements,
        map(rows, shift, select(is_infinite(next.target), real_constant(type_, 0), next.target)));
    decay_ = allocate(loop_.body, top_.name + "_decay", rows);
    add(loop_.body.statements, map(rows, decay_, weight_of(running_ - shift)));
    add(loop_.body.statements, map(rows, running_, next.target, holds_itself ? top_.name : ""));
    weight_ = allocate(loop_.body, top_.name + "_weight", score_axes());
    add_narrowed(map(score_axes(), weight_, weight_of(score_ - shift)), scanned);
  }

  void finish_top() {
    if (running_ == top_.target) return;
    const Expr value = substitute(top_.reduction->finish, {{top_.reduction->total, running_}});
    add(after_, map(parallel_axes(top_), top_.target, without_group_buffers(block_, group_, value), top_.name));
  }

  void add_sum(const WeightedSum& sum) {
    const TileOp& whole = op(sum.position);
    const std::vector<Axis> axes = parallel_axes(whole);
    const auto at_sum = [&](const Expr& expr) { return substitute(expr, sum.axes); };
    const Expr total = allocate(block_, whole.name + "_terms", axes);
    add(starts_, map(axes, total, real_constant(type_, 0), names_.claim(whole.name + "_start")));
    add(loop_.body.statements, map(axes, total, total * at_sum(decay_), names_.claim(whole.name + "_decay")));
    TileOp terms = map(whole.axes, total, substitute(sum.term, {{group_.weight, at_sum(weight_)}}));
    terms.reduction = plain_reduction(ReduceKind::Sum, type_);
    terms.reduction->first = bool_constant(false);
    terms.reduction->factor_type = whole.reduction->factor_type;
    add_narrowed(std::move(terms), scanned_axis(whole).index);

    Expr scale = call(Op::Exp, {substitute(sum.exponent, {{group_.score, at_sum(running_)}})});
    if (sum.scale != real_constant(type_, 1)) scale = scale * sum.scale;
    // The term that overflows may be one that the guard hides, and NaN has the sum computed again.
    if (sum.is_guarded)
      scale = select(is_infinite(scale), real_constant(type_, std::numeric_limits<double>::quiet_NaN()), scale);
    scale = without_group_buffers(block_, group_, scale);
    std::vector<Axis> scale_axes = axes;
    std::erase_if(scale_axes, [&](const Axis& axis) { return axis.largest_extent() > 1 && !uses(scale, axis.index); });
    if (scale_axes.size() < axes.size()) {
      const Expr stored = allocate(block_, whole.name + "_scale", scale_axes);
      add(after_, map(scale_axes, stored, std::exchange(scale, stored)));
    }
    add(after_, map(axes, whole.target, finish_of(sum, total * scale), whole.name));
  }

  /// A guarded term is 0 whatever its factors are, and as a product with a weight of 0 it may have become NaN. Such
  /// elements are computed again as written, unless the finish does that already.
  [[nodiscard]] Expr finish_of(const WeightedSum& sum, const Expr& total) const {
    const TileOp& whole = op(sum.position);
    const Reduction& reduction = *whole.reduction;
    Expr finish = reduction.finish;
    if (sum.is_guarded) {
      const Expr is_nan = call(Op::IsNan, {reduction.total});
      const std::vector<Expr> choices = collect(finish, Op::Select);
      const auto mending = std::ranges::find_if(choices, [&](const Expr& choice) {
        return choice[0] == is_nan && choice[2] == reduction.total && is_term_guarded(whole, choice[1]);
      });
      const Axis& scanned = scanned_axis(whole);
      const Var index = make_var(scanned.name, ScalarType::I64, scanned.index->range);
      const Expr as_written = mending != choices.end()
                                  ? (*mending)[1]
                                  : reduce(ReduceKind::Sum, index, index_constant(0), scanned.extent,
                                           substitute(whole.value, {{scanned.index, index}}));
      const Expr mended = select(is_nan, with_shortcut(sum, as_written), reduction.total);
      finish = substitute(finish, {{mending != choices.end() ? *mending : reduction.total, mended}});
    }
    return without_group_buffers(block_, group_, substitute(finish, {{reduction.total, total}}));
  }

  /// Whether `other` is the sum that fusion made `whole` from, by moving a guard from its terms onto a factor.
  static bool is_term_guarded(const TileOp& whole, const Expr& other) {
    if (other.op() != Op::Reduce || other->reduction != ReduceKind::Sum || other[3].op() != Op::Select) return false;
    const Expr term = substitute_and_simplify(other[3], {{other[0], scanned_axis(whole).index + other[1]}});
    return term.op() == Op::Select && std::ranges::count(collect(whole.value, Op::Select), term[0],
                                                         [](const Expr& choice) { return choice[0]; }) > 0;
  }

  /// Computing the scores again for each element takes hundreds of times as long as the loop did, and NaN in an input
  /// would bring that on everywhere. So it is first asked whether some term is NaN whatever its score.
  [[nodiscard]] Expr with_shortcut(const WeightedSum& sum, const Expr& as_written) const {
    Expr whole = without_group_buffers(block_, group_, as_written);
    std::vector<Expr> weights = collect(whole[3], Op::Exp);
    std::erase_if(weights, [](const Expr& weight) { return !contains(weight, Op::Reduce); });
    if (weights.empty()) return whole;
    const Expr nan = real_constant(type_, std::numeric_limits<double>::quiet_NaN());
    const Expr shift = substitute(sum.exponent, {{group_.score, real_constant(type_, 0)}});
    const Expr stand_in = select(call(Op::IsNan, {shift}), nan, real_constant(type_, 1));
    const Var index = make_var(whole[0]->name, ScalarType::I64, whole[0]->range);
    const Expr probe = substitute(whole[3], {{weights.back(), stand_in}, {whole[0], index}});
    if (contains(probe, Op::Reduce)) return whole;
    return select(reduce(ReduceKind::Max, index, whole[1], whole[2], call(Op::IsNan, {probe})), nan, whole);
  }

  /// One turn's part of a score.
  struct Part {
    Buffer buffer;
    size_t dimension = 0;
  };

  TileBlock& block_;
  OnlineGroup group_;
  TileOp top_;
  ScalarType type_;
  int64_t size_;
  NameSupply names_;

  std::vector<TileStatement> before_;
  std::vector<TileStatement> starts_;
  TileLoop loop_;
  std::vector<TileStatement> after_;
  std::unordered_map<Buffer, Part> parts_;

  // In terms of the maximum's axes.
  Expr origin_;  // the first point of a turn
  Expr score_;
  Expr running_;
  Expr decay_;
  Expr weight_;
};

}  // namespace

void online(TileProgram& program, const AxisName& axis, int64_t size, const std::string& loop_name) {
  const Place place = find_op(program, axis.op);
  const TileOp& named = place.op();
  if (named.axes[find_axis(named, axis.axis)].kind != AxisKind::Reduce)
    refuse(fmt::format("{}.{} is not a reduced axis", axis.op, axis.axis), "name the axis that a maximum runs along");
  for (OnlineGroup& group : find_online_groups(*place.block)) {
    if (group.top != place.position && std::ranges::count(group.sums, place.position, &WeightedSum::position) == 0)
      continue;
    detach_menders(*place.block, group);
    OnlineRewrite(program, *place.block, std::move(group), size, loop_name).run();
    return;
  }
  refuse(fmt::format("'{}' is neither a maximum of scores nor a sum weighted by `exp(score - maximum)` that one pass "
                     "could compute",
                     axis.op),
         "both must be in the same loops with their reduced axis whole, and nothing else may read the stored scores or "
         "weights");
}

}  // namespace tw
