#include <cmath>
#include <numbers>
#include <vector>

#include "lower/math/coefficients.h"
#include "lower/math/functions.h"

namespace tw::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

Coefficients ln2_pieces(const Real& x) { return table_for(x, kLn2F32, kLn2F64); }

/// The w for which w - 4 w^3 / 27 is erf(x), or some value beyond 3 / 2 where erf rounds to 1.
Real erf_root(const Real& x) {
  // The short polynomial goes on rising past its fitted range; the long one turns back.
  if (x.is_single()) return mul_add(x, polynomial(x * x, kErfF32), x);
  return choose(abs(x) > kErfLimitF64, x, mul_add(x, polynomial(mul_add(x, x, -kErfCentreF64), kErfF64), x));
}

}  // namespace

/// The square of exp(x / 2) = 2^n exp(r / 2). That root is a normal number wherever the result is finite and not 0, so
/// the last multiplication alone overflows or underflows, and does it rightly.
Real exp(const Real& x) {
  // At the lower limit the scale is exactly 0, which spares masked inputs any slow subnormal arithmetic.
  const int offset = x.exponent_bias() - 1;
  const double limit = 2 * ln2 * offset;
  const Real bounded = clamp(x, -limit, limit);
  const Whole n = round_product(bounded, log2e / 2, offset);
  const Real r = subtract_multiple(bounded, n.value, ln2_pieces(x), 2);
  const Real root = mul_add(polynomial(r, table_for(x, kExpRootF32, kExpRootF64)), r, 2) * n.power_of_two();
  return root * root;
}

/// 2^n expm1(r) + (2^n - 1), halved until the end because 2^n may overflow where the result does not.
Real expm1(const Real& x) {
  const Real bounded = clamp(x, -40, ln2 * (x.exponent_bias() + 1.25));
  const Whole n = round_product(bounded, log2e, x.exponent_bias() - 1);
  const Real r = subtract_multiple(bounded, n.value, ln2_pieces(x));
  const Real reduced = mul_add(r * r, polynomial(r, table_for(x, kExpm1F32, kExpm1F64)), r);
  const Real scale = n.power_of_two();
  const Real half = mul_add(scale, reduced, scale - 0.5);
  return choose(abs(x) < 0x1p-60, x, half + half);
}

/// exp(r) / (exp(r) + 2^n), where x = r - n log(2). Both terms are scaled down, so that 2^n stays finite through the
/// subnormal results and becomes infinite just where the result is 0.
Real sigmoid(const Real& x) {
  const int headroom = x.fraction_bits() + 1;
  const Real bounded = clamp(x, -ln2 * (x.exponent_bias() + 1 + headroom), 40);
  const Whole n = round_product(bounded, -log2e, x.exponent_bias() - headroom);
  const Real r = subtract_multiple(bounded, n.value, ln2_pieces(x), -1);
  std::vector<double> scaled = {std::ldexp(1.0, -headroom)};
  for (const double coefficient : table_for(x, kExpF32, kExpF64)) scaled.push_back(coefficient * scaled.front());
  const Real numerator = polynomial(r, scaled);
  return numerator / (numerator + n.power_of_two());
}

/// The addition theorem on x = r + n log(2) / 2, where the tanh of the second term is (2^n - 1) / (2^n + 1).
Real tanh(const Real& x) {
  const Real bounded = clamp(x, -20, 20);
  const Whole n = round_product(bounded, 2 * log2e, x.exponent_bias());
  // One piece of log(2) is enough, since tanh flattens faster than the error grows.
  const Real r = mul_add(n.value, -ln2 / 2, bounded);
  const Real square = r * r;
  const Real reduced = r * mul_add(square, polynomial(square, table_for(x, kTanhF32, kTanhF64)), 1);
  const Real above = n.power_of_two() + 1;
  const Real below = -(1 - n.power_of_two());  // -0 for n = 0, which keeps the sign of a zero
  return mul_add(above, reduced, below) / mul_add(below, reduced, above);
}

/// The cubic w - 4 w^3 / 27 of an odd polynomial w. The cubic peaks at 1 for w = 3 / 2, so it flattens the errors of w
/// where erf is flat, and one short polynomial serves the whole range with no division or exponential.
Real erf(const Real& x) {
  const Real w = clamp(erf_root(x), -1.5, 1.5);
  // Adding 0 turns a product of +0 or -0 into +0, so that the subtraction keeps the sign of a zero.
  return mul_add(-mul_add(w, 4.0 / 27, 0), w * w, w);
}

}  // namespace tw::math
