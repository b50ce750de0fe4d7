#pragma once

#include <optional>

#include "lower/math/real.h"

/// The real functions as branch-free formulas, each within 4 ulp with or without a fused multiply-add.
namespace tw::math {

Real exp(const Real& x);
Real expm1(const Real& x);
Real sigmoid(const Real& x);
Real tanh(const Real& x);
Real erf(const Real& x);

Real log(const Real& x);
Real log1p(const Real& x);

/// These three leave large arguments to the C library.
Real sin(const Real& x);
Real cos(const Real& x);
Real tan(const Real& x);
Real atan2(const Real& y, const Real& x);

/// With `may_widen`, a power of `f32`s is computed in `f64`, which takes fewer steps.
Real pow(const Real& base, const Real& exponent, bool may_widen);
/// A power as a few multiplications, divisions and roots, if its exponent is a constant that allows that.
std::optional<Real> short_power(const Real& base, const Real& given);
/// A `Pow` of integers as multiplications if its exponent is constant, and otherwise itself.
Expr expand_integer_power(const Expr& power);

/// `//` and `%`, bit for bit as expr/scalar.h computes them.
Real floor_quotient(const Real& a, const Real& b);
Real floor_remainder(const Real& a, const Real& b);

}  // namespace tw::math
