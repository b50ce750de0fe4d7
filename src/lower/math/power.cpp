#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <optional>

#include "lower/math/coefficients.h"
#include "lower/math/functions.h"
#include "lower/math/logarithm.h"

namespace tw::math {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

constexpr std::array kTwoThirdsF32 = {0x1.555554p-1, 0x1.555556p-25};
constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// A sum of two floats, of which the second holds what the first had to round away.
struct Pair {
  Real high;
  Real low;
};

/// `larger` must be 0 or at least as large as `smaller`.
Pair exact_sum(const Real& larger, const Real& smaller) {
  const Real sum = larger + smaller;
  return {sum, (larger - sum) + smaller};
}

/// Two parts that are short enough to multiply exactly.
Pair halves_of(const Real& x) {
  const Real spread = x * ((x.is_single() ? 0x1p12 : 0x1p27) + 1);
  const Real high = spread - (spread - x);
  return {high, x - high};
}

Pair exact_product(const Real& a, const Real& b) {
  const Real product = a * b;
  if (a.is_fused()) return {product, mul_add(a, b, -product)};
  const auto [a_high, a_low] = halves_of(a);
  const auto [b_high, b_low] = halves_of(b);
  return {product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low};
}

Pair times(const Pair& a, const Real& b) {
  const Pair product = exact_product(a.high, b);
  return {product.high, mul_add(a.low, b, product.low)};
}

/// log(x) to about 10 bits more than its type has, since a power magnifies its relative error up to 745 times.
Pair precise_log(const Real& x) {
  const Coefficients log_of_two = table_for(x, kLn2F32, kLn2F64);
  const Coefficients two_thirds = table_for(x, kTwoThirdsF32, kTwoThirdsF64);
  const auto [significand, exponent] = decompose(x);
  const Real f = significand - 1;
  const Pair divisor = exact_sum(2, f);
  const Real inverse = 1 / divisor.high;
  const Real s = f * inverse;
  const Pair undone = times(divisor, s);
  const Real s_low = (f - undone.high - undone.low) * inverse;

  const Pair square = exact_product(s, s);
  const Pair cube = times(square, s);
  const Pair cubic_term = times(cube, x.with(real_constant(x.type(), two_thirds[0])));
  const Pair linear = exact_sum(exponent * log_of_two[0], s + s);
  const Pair leading = exact_sum(linear.high, cubic_term.high);

  const Real slope = mul_add(square.high, mul_add(square.high, 2, 2), 2);
  Real rest = linear.low + leading.low + mul_add(cube.high, two_thirds[1], cubic_term.low);
  rest = mul_add(exponent, log_of_two[1], mul_add(s_low, slope, rest));
  rest = mul_add(cube.high * square.high, polynomial(square.high, kLogRatioForPowF64), rest);
  const Pair sum = exact_sum(leading.high, rest);
  return {with_log_special_cases(x, sum.high), sum.low};
}

/// Accurate enough before its last rounding that a power which is a float comes out exactly.
Real precise_exp(const Pair& x) {
  const Coefficients log_of_two = table_for(x.high, kLn2F32, kLn2F64);
  const double limit = x.high.is_single() ? 170 : 1400;
  const Real bounded = clamp(x.high, -limit, limit);
  const Real low = choose(abs(x.high) < limit, x.low, 0);
  const Real n = round_product(bounded, log2e, 0).value;
  const auto [r, r_low] = exact_sum(mul_add(n, -log_of_two[0], bounded), mul_add(n, -log_of_two[1], low));
  const Pair linear = exact_sum(1, r);
  const Real rest =
      mul_add(r * r, polynomial(r, table_for(r, kExpm1F32, kExpm1F64)), mul_add(r_low, linear.high, linear.low));
  // 2^n in two factors, because it may not be a normal number.
  const Whole first = round_product(n, 0.5, n.exponent_bias());
  const Whole second = round_product(n - first.value, 1, n.exponent_bias());
  return (linear.high + rest) * first.power_of_two() * second.power_of_two();
}

/// Plain `f64` arithmetic has the spare bits that an `f32` power needs.
Real single_power(const Real& base, const Real& exponent) {
  const Real wide = base.to(ScalarType::F64);
  const Decomposition parts = decompose_normal(wide);
  const Real logarithm = mul_add(parts.exponent, ln2, log_by_ratio(parts.significand - 1, kLogRatioForPowF32));
  const Real product = clamp(with_log_special_cases(wide, logarithm) * exponent.to(ScalarType::F64), -200, 200);
  const Whole n = round_product(product, log2e, wide.exponent_bias());
  const Real r = mul_add(n.value, -ln2, product);
  return (mul_add(polynomial(r, kExpForPowF32), r, 1) * n.power_of_two()).to(ScalarType::F32);
}

Real general_power(const Real& base, const Real& exponent, bool may_widen) {
  // Past this limit every exponent is even and gives 0, 1 or infinity, just as an infinite one does.
  const Real y = clamp(exponent, -0x1p70, 0x1p70);
  const Real size =
      base.is_single() && may_widen ? single_power(abs(base), y) : precise_exp(times(precise_log(abs(base)), y));
  const Real half = y * 0.5;
  const Real for_whole = choose(is_equal(floor(half), half), size, flip_sign(size, sign_bit(base)));
  const Real for_fraction = choose(both(base<0, base> - kInfinity), std::numeric_limits<double>::quiet_NaN(), size);
  const Real power = choose(is_equal(floor(y), y), for_whole, for_fraction);
  return choose(either(is_equal(base, 1), is_equal(y, 0)), 1, power);
}

Expr power_by_squaring(const Expr& base, uint64_t exponent) {
  if (exponent == 0) return integer_constant(base.type(), 1);
  if (exponent == 1) return base;
  const Expr root = power_by_squaring(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

/// A power of 0 ignores its base, but a subscript in the base must still be checked.
bool drops_a_check(const Expr& base, bool is_zero_exponent) { return is_zero_exponent && contains(base, Op::Checked); }

}  // namespace

/// The exponents that take four roundings at most, each of which can cost an ulp but for the last, which costs half.
std::optional<Real> short_power(const Real& base, const Real& given) {
  if (given.expr().op() != Op::Const) return std::nullopt;
  const double exponent = given.expr()->value.real();
  if (drops_a_check(base.expr(), exponent == 0)) return std::nullopt;
  if (exponent == std::floor(exponent) && exponent >= -4 && exponent <= 5) {
    if (exponent >= 0) return base.with(power_by_squaring(base.expr(), static_cast<uint64_t>(exponent)));
    // The reciprocal of a positive power would overflow on its way to a subnormal result.
    Real quotient = 1 / base;
    for (int count = -1; count > exponent; --count) quotient = quotient / base;
    return quotient;
  }
  // Unlike a square root, a power is positive at -0 and at minus infinity.
  Real root = choose(is_equal(base, -kInfinity), kInfinity, abs(sqrt(base)));
  if (exponent == 0.5) return root;
  if (exponent == -0.5) return 1 / root;
  if (exponent == 1.5) return root * abs(base);
  if (exponent == -1.5) return 1 / root / abs(base);
  return std::nullopt;
}

Real pow(const Real& base, const Real& exponent, bool may_widen) {
  const std::optional<Real> power = short_power(base, exponent);
  return power ? *power : general_power(base, exponent, may_widen);
}

Expr expand_integer_power(const Expr& power) {
  const Expr& base = power[0];
  const std::optional<int64_t> exponent = as_integer(power[1]);
  if (!exponent || drops_a_check(base, *exponent == 0)) return power;
  if (*exponent >= 0 || !is_signed(base.type())) return power_by_squaring(base, static_cast<uint64_t>(*exponent));
  const Expr is_unit = equal(call(Op::Abs, {base}), integer_constant(base.type(), 1));
  return select(is_unit, power_by_squaring(base, *exponent % 2 == 0 ? 0 : 1), integer_constant(base.type(), 0));
}

}  // namespace tw::math
