#pragma once

#include "lower/gpu/online/online_launch.h"

namespace tw {

/// `value * factor`, with a constant factor above 0.
struct ScaledValue {
  Expr value;
  double factor = 1;
};
/// Takes the constant factors and divisors off a product. The factor is 1 if there are none.
ScaledValue without_factor(const Expr& expr);

/// Leaves a fragment of a turn unscaled where it is a multiple of something, or infinite. Its readers multiply instead:
/// a maximum does so once for each row, and an exponential along with its own change of base.
void postpone_factors(OnlineLaunch& launch);

}  // namespace tw
