#include "program/real_enclosure.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <limits>
#include <numbers>

#include "support/diagnostic.h"

namespace tw {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

double low_of(const Enclosure& a) { return a.low.real(); }
double high_of(const Enclosure& a) { return a.high.real(); }
Enclosure between(double low, double high) { return {.low = Scalar::of_real(low), .high = Scalar::of_real(high)}; }
Enclosure just(double value) { return exactly(ScalarType::F64, Scalar::of_real(value)); }

bool is_only_nan(const Enclosure& a) { return std::isnan(low_of(a)); }
bool has_one_end(const Enclosure& a) { return a.low.integer == a.high.integer; }
bool has_zero(const Enclosure& a) { return low_of(a) <= 0 && high_of(a) >= 0; }
bool has_infinity(const Enclosure& a) { return std::isinf(low_of(a)) || std::isinf(high_of(a)); }
bool changes_sign(const Enclosure& a) { return std::signbit(low_of(a)) != std::signbit(high_of(a)); }

// These two ignore a NaN.
double lower(double a, double b) { return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b; }
double higher(double a, double b) { return -lower(-a, -b); }

double rounded(ScalarType type, double value) {
  return type == ScalarType::F32 ? static_cast<float>(value) : round_real(type, value).real();
}

/// In `double`, which is exact or nearly so for `f32` operands.
double evaluate(Op op, double a, double b = 0) {
  return apply(op, ScalarType::F64, Scalar::of_real(a), Scalar::of_real(b)).real();
}

/// The language's 4 ulp, and room for the error of the reference, which for `f64` has no wider type to work in.
Enclosure as_real_function(ScalarType type, const Enclosure& exact) {
  return widen(type, exact, type == ScalarType::F32 ? 4.5 : 7);
}

/// For a function that is monotonic in each operand, and is NaN inside the box only if it is at a corner.
template <typename Function>
Enclosure over_corners(const Enclosure& a, const Enclosure& b, const Function& function) {
  Enclosure result = function(low_of(a), low_of(b));
  if (has_one_end(a) && has_one_end(b)) return result;
  result = hull_of_reals(result, function(high_of(a), high_of(b)));
  if (has_one_end(a) || has_one_end(b)) return result;
  return hull_of_reals(result, hull_of_reals(function(low_of(a), high_of(b)), function(high_of(a), low_of(b))));
}

Enclosure rounded_corners(Op op, ScalarType type, const Enclosure& a, const Enclosure& b) {
  return over_corners(
      a, b, [&](double x, double y) { return exactly(type, apply(op, type, Scalar::of_real(x), Scalar::of_real(y))); });
}

Enclosure exact_corners(Op op, const Enclosure& a, const Enclosure& b) {
  return rounded_corners(op, ScalarType::F64, a, b);
}

Enclosure negated(const Enclosure& a) { return between(-high_of(a), -low_of(a)); }

Enclosure add(ScalarType type, const Enclosure& a, const Enclosure& b) {
  double low = low_of(a) + low_of(b);
  double high = high_of(a) + high_of(b);
  if (!std::isfinite(high - low)) return rounded_corners(Op::Add, type, a, b);
  if (type == ScalarType::F32 && (!has_one_end(a) || !has_one_end(b))) {
    // An end may be an unrounded product, and rounding its sum twice can differ from a fused multiply-add.
    low *= low > 0 ? 1 - 0x1p-50 : 1 + 0x1p-50;
    high *= high > 0 ? 1 + 0x1p-50 : 1 - 0x1p-50;
  }
  return between(rounded(type, low), rounded(type, high));
}

/// Both the rounded product and the exact one, which a fused multiply-add uses.
Enclosure product_of(ScalarType type, double a, double b) {
  const double product = a * b;
  if (std::isnan(product)) return just(product);
  double other = product;
  if (type == ScalarType::F32) {
    other = static_cast<float>(product);
  } else if (std::isfinite(a) && std::isfinite(b) && a != 0 && b != 0) {
    // So near to zero, the residue itself underflows.
    if (std::fabs(product) < 0x1p-960) return widen(type, just(product), 1);
    const double residue = std::fma(a, b, -product);
    if (residue != 0) other = std::nextafter(product, residue * kInfinity);
  }
  return between(std::min(product, other), std::max(product, other));
}

Enclosure multiply(ScalarType type, const Enclosure& a, const Enclosure& b) {
  if (has_one_end(a) && has_one_end(b)) return product_of(type, low_of(a), low_of(b));
  if ((has_zero(a) && has_infinity(b)) || (has_infinity(a) && has_zero(b))) return anything(type);
  return over_corners(a, b, [&](double x, double y) { return product_of(type, x, y); });
}

bool is_division_monotonic(const Enclosure& a, const Enclosure& b) {
  if (has_one_end(a) && has_one_end(b)) return true;
  return !changes_sign(b) && !(has_zero(a) && has_zero(b)) && !(has_infinity(a) && has_infinity(b));
}

Enclosure divide(ScalarType type, const Enclosure& a, const Enclosure& b) {
  if (!is_division_monotonic(a, b)) return anything(type);
  const Enclosure quotient = rounded_corners(Op::Div, type, a, b);
  if (!b.is_reduced) return quotient;
  return hull_of_reals(quotient, multiply(type, a, rounded_corners(Op::Div, type, just(1), b)));
}

Enclosure divide_to_whole(Op op, ScalarType type, const Enclosure& a, const Enclosure& b) {
  if (has_one_end(a) && has_one_end(b)) return rounded_corners(op, type, a, b);
  if (has_zero(b) || has_infinity(a) || has_infinity(b)) return anything(type);
  const Enclosure quotient = exact_corners(Op::FloorDiv, a, b);
  if (op == Op::FloorDiv) return hull_of_reals(quotient, rounded_corners(op, type, a, b));
  const bool is_one_period = low_of(quotient) == high_of(quotient) && std::fabs(low_of(quotient)) < 0x1p52;
  return is_one_period ? rounded_corners(op, type, a, b) : hull_of_reals(between(-0.0, 0.0), b);
}

Enclosure power(ScalarType type, const Enclosure& a, const Enclosure& b) {
  const Enclosure corners = exact_corners(Op::Pow, a, b);
  if (has_one_end(a) && has_one_end(b)) return as_real_function(type, corners);
  if (!std::signbit(low_of(a))) return as_real_function(type, corners);
  const double exponent = low_of(b);
  if (!has_one_end(b) || !std::isfinite(exponent) || std::floor(exponent) != exponent) return anything(type);
  if (!changes_sign(a)) return as_real_function(type, corners);
  return exponent < 0 ? anything(type) : as_real_function(type, hull_of_reals(corners, between(-0.0, 0.0)));
}

Enclosure angle(ScalarType type, const Enclosure& y, const Enclosure& x) {
  const bool crosses_the_cut = changes_sign(y) && low_of(x) <= 0;
  return as_real_function(
      type, crosses_the_cut ? between(-std::numbers::pi, std::numbers::pi) : exact_corners(Op::Atan2, y, x));
}

/// For a function that is monotonic from `start` up, and NaN below it.
Enclosure monotonic_function(Op op, ScalarType type, const Enclosure& a, double start = -kInfinity) {
  Enclosure exact = exact_corners(op, a, {});
  if (low_of(a) <= start && high_of(a) >= start && !has_one_end(a)) {
    exact = hull_of_reals(exact, exact_corners(op, between(start, start == 0 ? 0.0 : start), {}));
  }
  return as_real_function(type, exact);
}

Enclosure exponential(ScalarType type, const Enclosure& a) {
  Enclosure result = high_of(a) == -kInfinity ? just(0) : monotonic_function(Op::Exp, type, a);
  result.is_skippable = low_of(a) == -kInfinity;
  return result;
}

Enclosure trigonometric(Op op, ScalarType type, const Enclosure& a) {
  const Enclosure ends = exact_corners(op, a, {});
  if (has_one_end(a)) return as_real_function(type, ends);
  const double width = high_of(a) - low_of(a);
  if (op == Op::Tan) {
    const bool has_no_pole = width < 1 && std::tan(low_of(a)) <= std::tan(high_of(a));
    return has_no_pole ? as_real_function(type, ends) : anything(type);
  }
  // The curvature is at most 1, so the curve stays this close to its chord.
  const double bulge = width * width / 8;
  const Enclosure curve = between(std::fmax(low_of(ends) - bulge, -1), std::fmin(high_of(ends) + bulge, 1));
  return as_real_function(type, hull_of_reals(ends, curve));
}

Enclosure test(Op op, const Enclosure& a, const Enclosure& b) {
  if (op == Op::IsNan) return possible_truths(a.may_be_nan, !is_only_nan(a));
  if (op == Op::IsInf) return possible_truths(has_infinity(a), !has_infinity(a) || !a.is_single());
  const bool unordered = a.may_be_nan || b.may_be_nan;
  if (op == Op::Lt) return possible_truths(low_of(a) < high_of(b), unordered || high_of(a) >= low_of(b));
  if (op == Op::Le) return possible_truths(low_of(a) <= high_of(b), unordered || high_of(a) > low_of(b));
  const bool may_be_equal = low_of(a) <= high_of(b) && low_of(b) <= high_of(a);
  const bool may_differ = unordered || low_of(a) < high_of(b) || low_of(b) < high_of(a);
  return op == Op::Eq ? possible_truths(may_be_equal, may_differ) : possible_truths(may_differ, may_be_equal);
}

/// The result for the operands' numbers, leaving aside that they may be NaN.
Enclosure of_numbers(Op op, ScalarType type, const Enclosure& a, const Enclosure& b) {
  switch (op) {
    case Op::Add: return add(type, a, b);
    case Op::Sub: return add(type, a, negated(b));
    case Op::Mul: return multiply(type, a, b);
    case Op::Div: return divide(type, a, b);
    case Op::FloorDiv:
    case Op::Mod: return divide_to_whole(op, type, a, b);
    case Op::Pow: return power(type, a, b);
    case Op::Atan2: return angle(type, a, b);
    case Op::Min: return between(lower(low_of(a), low_of(b)), lower(high_of(a), high_of(b)));
    case Op::Max: return between(higher(low_of(a), low_of(b)), higher(high_of(a), high_of(b)));
    case Op::Neg: return negated(a);
    case Op::Abs: return changes_sign(a) ? between(0, std::max(-low_of(a), high_of(a))) : exact_corners(op, a, {});
    case Op::Floor:
    case Op::Ceil:
    case Op::Round: return between(evaluate(op, low_of(a)), evaluate(op, high_of(a)));
    case Op::Sqrt:
    case Op::Rsqrt:
    case Op::Log: return monotonic_function(op, type, a, -0.0);
    case Op::Log1p: return monotonic_function(op, type, a, -1);
    case Op::Exp: return exponential(type, a);
    case Op::Expm1:
    case Op::Tanh:
    case Op::Erf:
    case Op::Sigmoid: return monotonic_function(op, type, a);
    case Op::Sin:
    case Op::Cos:
    case Op::Tan: return trigonometric(op, type, a);
    default: fail_internal("not an operation of the language");
  }
}

}  // namespace

const FloatFormat& format_of(ScalarType type) {
  static constexpr std::array<FloatFormat, 4> kFormats = {{{0x1p-10, 0x1p-24, 65504},
                                                           {0x1p-7, 0x1p-133, 0x1.FEp127},
                                                           {FLT_EPSILON, FLT_TRUE_MIN, FLT_MAX},
                                                           {DBL_EPSILON, DBL_TRUE_MIN, DBL_MAX}}};
  return kFormats.at(static_cast<size_t>(type) - static_cast<size_t>(ScalarType::F16));
}

double ulp_at(ScalarType type, double value) {
  const FloatFormat& format = format_of(type);
  const double power_of_two = Scalar{Scalar::of_real(value).integer & Scalar::of_real(kInfinity).integer}.real();
  return std::max(power_of_two * format.epsilon, format.tiniest);
}

Enclosure widen(ScalarType type, Enclosure a, double ulps) {
  const auto moved = [&](double end, double direction) {
    if (!std::isfinite(end)) return end;
    const double outer = end + direction * ulps * ulp_at(type, end);
    return rounded(type, std::signbit(outer) == std::signbit(end) ? outer : std::copysign(0.0, end));
  };
  a.low = Scalar::of_real(moved(low_of(a), -1));
  a.high = Scalar::of_real(moved(high_of(a), 1));
  return a;
}

Enclosure hull_of_reals(const Enclosure& a, const Enclosure& b) {
  return {.low = Scalar::of_real(lower(low_of(a), low_of(b))),
          .high = Scalar::of_real(higher(high_of(a), high_of(b))),
          .may_be_nan = a.may_be_nan || b.may_be_nan,
          .is_reduced = a.is_reduced || b.is_reduced,
          .is_skippable = a.is_skippable || b.is_skippable,
          .is_product = a.is_product || b.is_product,
          .narrow_type = std::max(a.narrow_type, b.narrow_type)};
}

Enclosure enclose_real(Op op, ScalarType type, const Enclosure& a, const Enclosure& b) {
  if (is_comparison(op) || op == Op::IsNan || op == Op::IsInf) return test(op, a, b);
  Enclosure result = is_only_nan(a) || is_only_nan(b) ? just(kNan) : of_numbers(op, type, a, b);
  if (a.may_be_nan || b.may_be_nan) {
    result.may_be_nan = true;
    // pow(NaN, 0) and pow(1, NaN) are 1.
    if (op == Op::Pow && (has_zero(b) || (low_of(a) <= 1 && high_of(a) >= 1))) result = hull_of_reals(result, just(1));
  }
  if (a.is_reduced || b.is_reduced) {
    result.is_reduced = true;
    // In another form, such as an online softmax, the same number of roundings falls on other values.
    if (op >= Op::Add && op <= Op::Div) result = widen(type, result, 2);
  }
  if (op == Op::Mul && (a.is_skippable || b.is_skippable)) result = hull_of_reals(result, just(0));
  if (op == Op::Mul || op == Op::Div) result.is_skippable = a.is_skippable || (op == Op::Mul && b.is_skippable);
  result.is_product = op == Op::Mul || (op == Op::Div && b.is_reduced) || (op == Op::Pow && low_of(b) == 2);
  result.narrow_type = ScalarType::Bool;
  return result;
}

}  // namespace tw
