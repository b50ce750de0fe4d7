#include "lower/gpu/online/inner_tiles.h"

#include <array>

#include "expr/linear.h"
#include "expr/simplify.h"

namespace tw {
namespace {

/// Masks are walked as trees.
constexpr int64_t kLargestMask = 500;

/// A condition, and the value that is wanted of it.
struct Claim {
  Expr condition;
  bool value = true;
};

/// Two claims that must both hold, or of which one must.
struct Junction {
  std::array<Claim, 2> parts;
  bool needs_both = true;
};

std::optional<Junction> as_junction(const Claim& claim) {
  const auto& [condition, value] = claim;
  const Op op = condition.op();
  if (op == Op::And || op == Op::Or)
    return Junction{{{{condition[0], value}, {condition[1], value}}}, (op == Op::And) == value};
  if (op == Op::Select && condition[1].op() == Op::Const) {
    const bool early = is_integer_constant(condition[1], 1);
    return Junction{{{{condition[0], value == early}, {condition[2], value}}}, value != early};
  }
  if (op == Op::Select && condition[2].op() == Op::Const) {
    const bool early = is_integer_constant(condition[2], 1);
    return Junction{{{{condition[0], value != early}, {condition[1], value}}}, value != early};
  }
  return std::nullopt;
}

class MaskRemover {
 public:
  explicit MaskRemover(const FragmentStep& step) : axes_{step.row, step.column} {}

  /// Settles a claim, or else those of its parts that it needs and that can be settled.
  void assume(const Claim& claim) {
    if (claim.condition.op() == Op::Not) {
      assume({claim.condition[0], !claim.value});
    } else if (const std::optional<Junction> junction = as_junction(claim); junction && junction->needs_both) {
      for (const Claim& part : junction->parts) assume(part);
    } else if (const Expr premise = simplify(throughout(claim));
               !is_integer_constant(premise, 0) && varies(claim.condition)) {
      if (settled_.try_emplace(claim.condition, bool_constant(claim.value)).second) premise_ = both(premise_, premise);
    }
  }

  [[nodiscard]] InnerForm apply(const Expr& value) const {
    return {.premise = simplify(premise_),
            .value = settled_.empty() ? value : substitute_and_simplify(value, settled_)};
  }

 private:
  [[nodiscard]] bool varies(const Expr& expr) const {
    return uses(expr, axes_[0]->index) || uses(expr, axes_[1]->index);
  }

  /// Implies the claim at each point of the tile.
  [[nodiscard]] Expr throughout(const Claim& claim) const {
    const auto& [condition, value] = claim;
    if (condition.op() == Op::Not) return throughout({condition[0], !value});
    if (const std::optional<Junction> junction = as_junction(claim))
      return (junction->needs_both ? both : either)(throughout(junction->parts[0]), throughout(junction->parts[1]));
    if (contains(condition, Op::Load) || contains(condition, Op::Reduce)) return bool_constant(false);
    if (!varies(condition)) return value ? condition : negation(condition);
    const Op op = condition.op();
    if ((op != Op::Lt && op != Op::Le) || condition[0].type() != ScalarType::I64) return bool_constant(false);
    if (value) return is_below(op, condition[0], condition[1]);
    return is_below(op == Op::Lt ? Op::Le : Op::Lt, condition[1], condition[0]);
  }

  /// An affine comparison holds everywhere if it does in the corner where it is nearest to failing.
  [[nodiscard]] Expr is_below(Op comparison, const Expr& low, const Expr& high) const {
    const auto may_wrap = [&](const Expr& side) { return varies(side) && !side->range.is_bounded(); };
    if (may_wrap(low) || may_wrap(high)) return bool_constant(false);
    if (low.op() == Op::Abs)
      return both(is_below(comparison, low[0], high), is_below(comparison, simplify(low[0] * -1), high));
    ExprMap<Expr> corner;
    for (const Axis* axis : axes_) {
      const std::optional<int64_t> slope = stride_in(simplify(high - low), axis->index);
      if (!slope) return bool_constant(false);
      corner[axis->index] = *slope < 0 ? axis->extent - 1 : index_constant(0);
    }
    return substitute(call(comparison, {low, high}), corner);
  }

  std::array<const Axis*, 2> axes_;
  ExprMap<Expr> settled_;
  Expr premise_ = bool_constant(true);
};

}  // namespace

InnerForm inner_form(const FragmentStep& step) {
  if (step.column == nullptr || contains(step.value, Op::Reduce))
    return {.premise = bool_constant(true), .value = step.value};
  MaskRemover remover(step);
  for (const Expr& choice : collect(step.value, Op::Select)) {
    // A mask puts a constant in the place of a value. Between two constants, it is the lower.
    const bool masks_second = choice[2].op() == Op::Const;
    if (!is_float(choice.type()) || choice[0]->tree_size > kLargestMask ||
        (!masks_second && choice[1].op() != Op::Const))
      continue;
    const bool is_lower =
        choice[1].op() != Op::Const || (masks_second && choice[2]->value.real() < choice[1]->value.real());
    remover.assume({choice[0], masks_second && is_lower});
  }
  InnerForm form = remover.apply(step.value);
  if ((step.reduction || step.packs) && step.column->largest_extent() == step.columns()) {
    form.premise = simplify(both(form.premise, equal(step.column->extent, index_constant(step.columns()))));
    form.has_all_columns = true;
  }
  return form;
}

}  // namespace tw
