#pragma once

#include <optional>

#include "expr/expr.h"

namespace tw::math {

/// `1 / divisor` as the sum of two floats of one sign.
struct SplitReciprocal {
  float high = 0;
  float low = 0;
};

/// The parts with which `fma(x, high, x * low)` is `x / divisor` bit for bit, for every `x` whose quotient is not below
/// 2^-64; a smaller quotient may be an ulp off. Nothing for the few divisors that have no such parts.
std::optional<SplitReciprocal> split_reciprocal(float divisor);

/// That formula for an `f32` division by a constant, and any other expression as it is.
Expr quotient_by_multiplying(const Expr& expr);

}  // namespace tw::math
