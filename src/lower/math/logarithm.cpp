#include "lower/math/logarithm.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "lower/math/coefficients.h"
#include "lower/math/functions.h"

namespace tw::math {
namespace {

using std::numbers::ln2;

constexpr double kLeastSignificand = std::numbers::sqrt2 / 2;

/// The bits of `x * 2^-excess` less those of the least significand: the exponent, signed, above a fraction.
Expr offset_bits(const Real& x, int excess) {
  return to_bits(x) - bits_of_literal(x, std::ldexp(kLeastSignificand, excess));
}

Real exponent_of(const Real& like, const Expr& offset) {
  if (like.is_single()) return like.with(cast(ScalarType::F32, bitcast(ScalarType::I32, offset) >> 23));
  // AVX2 can neither shift an `i64` arithmetically nor convert it, so the field is biased and laid into a float.
  const Expr field = (offset >> 52) ^ integer_constant(ScalarType::U64, bits_of_literal(like, 0x1p52 + 2048));
  return from_bits(like, field) - (0x1p52 + 2048);
}

Decomposition from_offset_bits(const Real& like, const Expr& offset) {
  const Expr fraction = offset & ((int64_t{1} << like.fraction_bits()) - 1);
  return {from_bits(like, fraction + bits_of_literal(like, kLeastSignificand)), exponent_of(like, offset)};
}

}  // namespace

Decomposition decompose_normal(const Real& x) { return from_offset_bits(x, offset_bits(x, 0)); }

Decomposition decompose(const Real& x) {
  const Expr is_subnormal = x < std::ldexp(1.0, 1 - x.exponent_bias());
  const Expr normalised = offset_bits(x * std::ldexp(1.0, x.fraction_bits()), x.fraction_bits());
  return from_offset_bits(x, select(is_subnormal, normalised, offset_bits(x, 0)));
}

Real log_by_ratio(const Real& f, Coefficients table) {
  // The leading term 2 s is written f - s f, so that the rounding of s touches only the smaller part.
  const Real s = f / (f + 2);
  const Real square = s * s;
  return mul_add(s, mul_add(square, polynomial(square, table), -f), f);
}

Real with_log_special_cases(const Real& x, const Real& logarithm) {
  using Limits = std::numeric_limits<double>;
  // Above the logarithm only for an infinite `x`, so one maximum passes on both infinity and NaN.
  const Real excess = x - (x.is_single() ? std::numeric_limits<float>::max() : Limits::max());
  const Real positive = choose(excess < logarithm, logarithm, excess);
  return choose(x < 0, Limits::quiet_NaN(), choose(is_equal(x, 0), -Limits::infinity(), positive));
}

Real log(const Real& x) {
  const auto [significand, exponent] = decompose(x);
  const Real f = significand - 1;
  const Real reduced = x.is_single() ? mul_add(f * f, polynomial(f, kLogF32), f) : log_by_ratio(f, kLogRatioF64);
  return with_log_special_cases(x, mul_add(exponent, ln2, reduced));
}

/// The logarithm of the rounded sum, corrected to first order for what that rounding lost.
Real log1p(const Real& x) {
  const Real sum = x + 1;
  const auto [significand, exponent] = decompose_normal(sum);
  const Real correction = (x - (sum - 1)) / sum;
  const Real reduced = log_by_ratio(significand - 1, table_for(x, kLogRatioF32, kLogRatioF64)) + correction;
  return choose(is_equal(x, 0), x, with_log_special_cases(sum, mul_add(exponent, ln2, reduced)));
}

}  // namespace tw::math
