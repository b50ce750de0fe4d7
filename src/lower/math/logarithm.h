#pragma once

#include "lower/math/real.h"

namespace tw::math {

/// A positive finite number as `significand * 2^exponent`, with the significand within a factor of sqrt(2) of 1.
struct Decomposition {
  Real significand;
  Real exponent;
};

/// `x` must not be subnormal.
Decomposition decompose_normal(const Real& x);
Decomposition decompose(const Real& x);

/// log(1 + f) for a significand 1 + f, from one of the tables for log((1 + s) / (1 - s)).
Real log_by_ratio(const Real& f, Coefficients table);

/// `logarithm` where `x` is positive and finite, and elsewhere what IEEE 754 gives for log(x).
Real with_log_special_cases(const Real& x, const Real& logarithm);

}  // namespace tw::math
