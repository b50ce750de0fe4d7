#include "lower/interior.h"

#include <algorithm>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "tile/edges.h"

namespace tw {
namespace {

/// Each interior is code of its own.
constexpr size_t kMostInteriors = 8;

/// Gathers assumptions about an expression, each of which is a slack that stays at least 0.
class Assumptions {
 public:
  explicit Assumptions(const TileOp& op) : op_(op) {}

  [[nodiscard]] Interior applied_to(Interior interior) const {
    if (slacks_.empty()) return interior;
    interior.slacks.insert(interior.slacks.end(), slacks_.begin(), slacks_.end());
    interior.value = substitute_and_simplify(interior.value, assumed_);
    return interior;
  }

  void assume_away_edges(const Expr& expr, bool in_subscript) {
    if (expr.op() == Op::Reduce || !seen_.insert(expr).second) return;
    if (expr.op() == Op::Select && contains(expr[1], Op::Load) != contains(expr[2], Op::Load)) {
      assume_condition(expr[0], contains(expr[1], Op::Load));
    }
    if (in_subscript && (expr.op() == Op::Min || expr.op() == Op::Max) && expr.type() == ScalarType::I64)
      assume_unclamped(expr);
    if (const std::optional<Unwrapped> usual = in_subscript ? unwrapped(expr) : std::nullopt)
      assume_unwrapped(expr, *usual);
    for (const Expr& operand : expr->operands) assume_away_edges(operand, in_subscript || expr.op() == Op::Load);
  }

  void assume_condition(const Expr& condition, bool truth) {
    if (condition.op() == Op::Not) {
      assume_condition(condition[0], !truth);
    } else if (condition.op() == (truth ? Op::And : Op::Or)) {
      for (const Expr& part : condition->operands) assume_condition(part, truth);
    } else if (condition.op() == Op::Le && condition[0].type() == ScalarType::I64) {
      assume(truth ? condition[1] - condition[0] : condition[0] - condition[1] - 1, condition, bool_constant(truth));
    }
  }

 private:
  void assume_unclamped(const Expr& clamp) {
    for (size_t side = 0; side < 2; ++side) {
      if (clamp[1 - side].op() != Op::Const) continue;
      // In `min(max(i, 0), n)` the inner clamp is assumed away too.
      assume_away_edges(clamp[side], true);
      const Expr free = substitute(clamp[side], assumed_);
      assume(clamp.op() == Op::Min ? clamp[1 - side] - free : free - clamp[1 - side], clamp, free);
    }
  }

  void assume_unwrapped(const Expr& wrap, const Unwrapped& usual) {
    if (!std::ranges::all_of(usual.slacks, [&](const Expr& slack) { return can_assume(slack); })) return;
    if (!assumed_.emplace(wrap, usual.value).second) return;
    for (const Expr& slack : usual.slacks) slacks_.push_back(simplify(slack));
  }

  void assume(const Expr& slack, const Expr& known, const Expr& value) {
    if (can_assume(slack) && assumed_.emplace(known, value).second) slacks_.push_back(simplify(slack));
  }

  [[nodiscard]] bool can_assume(const Expr& slack) const {
    const Expr simple = simplify(slack);
    const auto has_corners = [&](const Axis& axis) {
      const bool spans_one_point = axis.kind != AxisKind::Reduce && axis.lanes * axis.unroll == 1;
      return spans_one_point || stride_in(simple, axis.index);
    };
    return slack->range.is_bounded() && !contains(simple, Op::Load) && !contains(simple, Op::Checked) &&
           !contains(simple, Op::Reduce) && std::ranges::all_of(op_.axes, has_corners) &&
           !uses_inner_value(op_, simple);
  }

  const TileOp& op_;
  ExprSet seen_;
  ExprMap<Expr> assumed_;
  std::vector<Expr> slacks_;
};

/// A choice between two tensors, as in a concatenation, has an interior on each side.
void add_interiors(const TileOp& op, const Interior& region, std::vector<Interior>& interiors) {
  if (interiors.size() == kMostInteriors) return;
  std::vector<Expr> choices = collect(region.value, Op::Select);
  std::erase_if(choices, [](const Expr& choice) {
    return !contains(choice[1], Op::Load) || !contains(choice[2], Op::Load) || contains(choice[0], Op::Load);
  });
  bool is_divided = false;
  for (const bool truth : {true, false}) {
    Assumptions assumptions(op);
    if (!choices.empty()) assumptions.assume_condition(choices.back()[0], truth);
    const Interior side = assumptions.applied_to(region);
    if (side.value == region.value) continue;
    is_divided = true;
    add_interiors(op, side, interiors);
  }
  if (is_divided) return;
  Assumptions assumptions(op);
  assumptions.assume_away_edges(region.value, false);
  Interior interior = assumptions.applied_to(region);
  if (!interior.slacks.empty()) interiors.push_back(std::move(interior));
}

}  // namespace

std::vector<Interior> find_interiors(const TileOp& op) {
  std::vector<Interior> interiors;
  add_interiors(op, {.value = op.value}, interiors);
  return interiors;
}

Expr holds_box(const Interior& interior, const TileOp& op, const std::vector<Expr>& firsts,
               const std::vector<Expr>& lasts) {
  Expr holds = bool_constant(true);
  for (const Expr& slack : interior.slacks) {
    ExprMap<Expr> tightest;
    for (size_t i = 0; i < op.axes.size(); ++i) {
      tightest[op.axes[i].index] = stride_in(slack, op.axes[i].index).value_or(0) < 0 ? lasts[i] : firsts[i];
    }
    holds = both(holds, less_equal(index_constant(0), substitute(slack, tightest)));
  }
  return simplify(holds);
}

}  // namespace tw
