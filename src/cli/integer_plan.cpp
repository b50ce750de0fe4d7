#include "cli/integer_plan.h"

#include <algorithm>

#include "expr/interval.h"
#include "expr/traverse.h"
#include "support/overloaded.h"

namespace tw {
namespace {

using Ranges = std::map<Buffer, Interval>;

/// Caps one subscript's distance from its range, so that a hopeless subscript does not hide the others.
constexpr int64_t kFar = int64_t{1} << 40;
/// The most turns of a loop that no subscript limits.
constexpr int64_t kFreeBound = 64;

/// What would become of a program's subscripts and loops if its integer parameters kept to these ranges.
class Forecast {
 public:
  Forecast(const Program& program, Ranges ranges) : ranges_(std::move(ranges)) { walk(program.body); }

  int64_t excess = 0;  // how far the checked subscripts may leave their ranges, summed
  int64_t longest_extent = 0;
  // Both ends of the range of each of these, in the program's order.
  std::vector<int64_t> subscripts;
  std::vector<int64_t> begins;
  std::vector<int64_t> ends;

 private:
  static void record(std::vector<int64_t>& list, Interval range) {
    list.insert(list.end(), {range.lowest, range.highest});
  }

  void walk(const Statements& statements) {
    for (const Statement& statement : statements) {
      std::visit(Overloaded{[&](const Definition& node) { ranges_[node.tensor] = evaluate(node.value)->range; },
                            [&](const Update& node) { update(node); },
                            [&](const ForStatement& node) {
                              bind(node.index, node.begin, node.end);
                              walk(node.body);
                            },
                            [&](const IfStatement& node) {
                              evaluate(node.condition);
                              walk(node.then_body);
                              walk(node.else_body);
                            }},
                 statement.node);
    }
  }

  /// Takes one turn of any loop around it: a forecast needs to be right for ordinary kernels, not for all.
  void update(const Update& node) {
    const Interval before = evaluate(node.target)->range;
    const Interval after = evaluate(node.value)->range;
    ranges_[node.target->buffer] = {std::min(before.lowest, after.lowest), std::max(before.highest, after.highest)};
    values_ = indices_;
  }

  void bind(const Var& index, const Expr& begin, const Expr& end) {
    const Expr first = evaluate(begin);
    const Expr limit = evaluate(end);
    record(begins, first->range);
    record(ends, limit->range);
    values_[index] = indices_[index] = make_var(index->name, index.type(), index_range(first, limit));
  }

  /// `expr` with variables of the right ranges in place of its integer loads and its indices.
  Expr evaluate(const Expr& expr) {
    if (const auto found = values_.find(expr); found != values_.end()) return found->second;
    Expr value = evaluate_once(expr);
    values_.emplace(expr, value);
    return value;
  }

  Expr evaluate_once(const Expr& expr) {
    if (expr.op() == Op::Reduce) bind(expr[0], expr[1], expr[2]);
    std::vector<Expr> operands;
    for (const Expr& operand : expr->operands) operands.push_back(evaluate(operand));
    if (expr.op() == Op::Checked) check(operands[0]->range, operands[1]->range.highest);
    if (is_known_load(expr)) return make_var("", expr.type(), ranges_[expr->buffer]);
    // A `u64` expression carries no range, so the range joins it at the cast that makes it a subscript.
    if (expr.op() == Op::Cast && is_known_load(expr[0])) {
      return cast(expr.type(), make_var("", ScalarType::I64, ranges_[expr[0]->buffer]));
    }
    return operands.empty() ? expr : with_operands(expr, std::move(operands));
  }

  [[nodiscard]] bool is_known_load(const Expr& expr) const {
    return expr.op() == Op::Load && is_integer(expr.type()) && ranges_.contains(expr->buffer);
  }

  void check(Interval subscript, int64_t extent) {
    record(subscripts, subscript);
    longest_extent = std::max(longest_extent, extent);
    if (subscript.lowest < 0) excess -= std::max(subscript.lowest, -kFar);
    if (subscript.highest >= extent) excess += std::min(subscript.highest - extent, kFar) + 1;
  }

  Ranges ranges_;
  ExprMap<Expr> indices_;
  ExprMap<Expr> values_;  // holds until a tensor is updated
};

/// For a tensor that is only computed with: small, so that products and sums seldom wrap.
Interval data_range(ScalarType type) { return is_signed(type) ? Interval{-128, 127} : Interval{0, 255}; }

/// One end of a parameter's range, on its way to `goal`.
struct Frontier {
  int64_t* position = nullptr;
  int64_t goal = 0;
  int64_t step = 1;
  bool blocked = false;
};

class Planner {
 public:
  Planner(const Program& program, Ranges ranges) : program_(program), ranges_(std::move(ranges)) {}

  std::map<Buffer, IntegerPlan> plan(const std::vector<Buffer>& random) {
    for (const Buffer& tensor : random) ranges_[tensor] = {1, 1};
    const Forecast base(program_, ranges_);
    // Any tensor may feed a subscript that intervals cannot follow, and small values have the best chance there.
    const bool opaque = base.excess >= INT32_MAX;
    std::map<Buffer, IntegerPlan> plans;
    std::map<Buffer, int64_t> goals;
    for (const Buffer& tensor : random) {
      const int64_t highest = std::min(range_of(tensor->type).highest, kFar);
      const Forecast wide = forecast_with(tensor, {0, highest});
      const bool subscripts = wide.subscripts != base.subscripts;
      const bool begins = wide.begins != base.begins;
      const bool ends = wide.ends != base.ends;
      plans[tensor] = {.range = opaque ? Interval{0, 1} : data_range(tensor->type), .ascending = begins && ends};
      if (subscripts || begins || ends)
        goals[tensor] = std::min(highest, subscripts ? base.longest_extent : kFreeBound);
    }
    for (const auto& [tensor, goal] : goals) ranges_[tensor] = {0, 0};
    for (const auto& [tensor, goal] : goals) choose_start(tensor, goal);
    widen(goals);
    for (const auto& [tensor, goal] : goals) plans[tensor].range = ranges_[tensor];
    return plans;
  }

 private:
  [[nodiscard]] Forecast forecast_with(const Buffer& tensor, Interval range) const {
    Ranges ranges = ranges_;
    ranges[tensor] = range;
    return {program_, std::move(ranges)};
  }

  /// Narrows the tensor to the one value that does best, which is above 0 for `X[I[u] - 1]`.
  void choose_start(const Buffer& tensor, int64_t goal) {
    int64_t least = Forecast(program_, ranges_).excess;
    for (int64_t start = 1; start <= goal && least > 0; start += 1 + start / 8) {
      const int64_t excess = forecast_with(tensor, {start, start}).excess;
      if (excess < least) ranges_[tensor] = {start, start};
      least = std::min(least, excess);
    }
  }

  /// Widens the ranges in turns, so that two tensors in one subscript share its room.
  void widen(const std::map<Buffer, int64_t>& goals) {
    std::vector<Frontier> frontiers;
    for (const Buffer& tensor : program_.parameters) {
      if (!goals.contains(tensor)) continue;
      frontiers.push_back({.position = &ranges_[tensor].lowest, .goal = 0});
      frontiers.push_back({.position = &ranges_[tensor].highest, .goal = goals.at(tensor)});
    }
    const int64_t allowed_excess = Forecast(program_, ranges_).excess;
    while (!frontiers.empty()) {
      for (Frontier& frontier : frontiers) advance(frontier, allowed_excess);
      std::erase_if(frontiers, [](const Frontier& at) { return at.step == 0 || *at.position == at.goal; });
    }
  }

  void advance(Frontier& frontier, int64_t allowed_excess) {
    const int64_t before = *frontier.position;
    *frontier.position = std::clamp(frontier.goal, before - frontier.step, before + frontier.step);
    if (Forecast(program_, ranges_).excess > allowed_excess) {
      *frontier.position = before;
      frontier.blocked = true;
    }
    frontier.step = frontier.blocked ? frontier.step / 2 : frontier.step * 2;
  }

  const Program& program_;
  Ranges ranges_;
};

}  // namespace

std::map<Buffer, IntegerPlan> plan_integers(const Program& program, const std::vector<Buffer>& random,
                                            std::map<Buffer, Interval> given) {
  return Planner(program, std::move(given)).plan(random);
}

}  // namespace tw
