#include "lower/gpu/online/postpone_factors.h"

#include <algorithm>
#include <cmath>

namespace tw {
namespace {

/// Within this of 1, a factor can be multiplied by a few others, and neither overflows nor underflows.
constexpr double kLargestFactor = 0x1p30;

bool is_moderate(double factor) { return factor >= 1 / kLargestFactor && factor <= kLargestFactor; }

bool is_infinite(const Expr& expr) { return expr.op() == Op::Const && std::isinf(expr->value.real()); }

/// Also looks through masks, whose infinities a factor leaves as they are.
ScaledValue unscaled(const Expr& expr) {
  ScaledValue outer = without_factor(expr);
  const Expr& choice = outer.value;
  if (choice.op() != Op::Select || is_infinite(choice[1]) == is_infinite(choice[2])) return outer;
  const bool keeps_first = is_infinite(choice[2]);
  const ScaledValue inner = unscaled(choice[keeps_first ? 1 : 2]);
  if (!is_moderate(inner.factor * outer.factor)) return outer;
  return {.value = keeps_first ? select(choice[0], inner.value, choice[2]) : select(choice[0], choice[1], inner.value),
          .factor = inner.factor * outer.factor};
}

Expr scaled(const Expr& value, double factor) { return value * real_constant(ScalarType::F32, factor); }

/// Rounding keeps the order, so the extreme of the multiples is the multiple of the extreme.
void scale_after_reducing(FragmentStep& step) {
  Reduction& reduction = *step.reduction;
  const auto [value, factor] = without_factor(step.value);
  const bool is_extreme = reduction.kind == ReduceKind::Max || reduction.kind == ReduceKind::Min;
  if (!is_extreme || factor == 1 || !is_integer_constant(reduction.first, 1)) return;
  step.value = value;
  reduction.finish = substitute(reduction.finish, {{reduction.total, scaled(reduction.total, factor)}});
}

}  // namespace

ScaledValue without_factor(const Expr& expr) {
  if (expr.type() != ScalarType::F32 || (expr.op() != Op::Mul && expr.op() != Op::Div)) return {.value = expr};
  const size_t side = expr.op() == Op::Mul && expr[0].op() == Op::Const ? 0 : 1;
  if (expr[side].op() != Op::Const) return {.value = expr};
  ScaledValue inner = without_factor(expr[1 - side]);
  inner.factor *= expr.op() == Op::Mul ? expr[side]->value.real() : 1 / expr[side]->value.real();
  // Everyone who applies the factor must use the same bits.
  inner.factor = static_cast<float>(inner.factor);
  return is_moderate(inner.factor) ? inner : ScaledValue{.value = expr};
}

void postpone_factors(OnlineLaunch& launch) {
  std::vector<FragmentStep>& steps = launch.steps;
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    if (step->reduction) scale_after_reducing(*step);
    const Buffer& target = step->target;
    const bool is_of_a_turn = std::ranges::count(launch.loop->body.locals, target) > 0 &&
                              std::ranges::count(steps, target, &FragmentStep::target) == 1;
    if (step->reduction || step->column == nullptr || step->repair || !is_of_a_turn) continue;
    const ScaledValue stored = unscaled(step->value);
    if (stored.factor == 1) continue;
    step->value = stored.value;
    const auto scale = [&](const Expr& part) {
      return part.op() == Op::Load && part->buffer == target ? scaled(part, stored.factor) : part;
    };
    for (auto reader = step + 1; reader != steps.end(); ++reader) {
      reader->value = rewrite(reader->value, scale);
      if (reader->repair) reader->repair = rewrite(reader->repair, scale);
    }
  }
}

}  // namespace tw
