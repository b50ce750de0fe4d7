#include "program/matrix_terms.h"

#include <algorithm>

#include "program/real_enclosure.h"

namespace tw {
namespace {

using enum ScalarType;

constexpr double kTf32Epsilon = 0x1p-10;
constexpr int64_t kTf32Step = 0x2000;  // in the bits of an `f32`

/// `a`, or 0 where it may be a subnormal of the type.
Enclosure flushed_or_not(ScalarType type, const Enclosure& a) {
  const double least_normal = format_of(type).tiniest / format_of(type).epsilon;
  const bool may_flush = a.low.real() < least_normal && a.high.real() > -least_normal;
  return may_flush ? hull_of_reals(a, {}) : a;
}

Enclosure as_half(ScalarType type, const Enclosure& a) {
  Enclosure rounded = enclose_cast(type, F32, a);
  // In another form it is rounded at another scale.
  if (a.is_reduced) rounded = widen(type, rounded, 1);
  return flushed_or_not(type, hull_of_reals(a, rounded));
}

/// Rounded to nearest beforehand, or cut short by the instruction.
Enclosure as_tf32(const Enclosure& a) {
  Enclosure result = a;
  for (const Scalar end : {a.low, a.high}) {
    if (!std::isfinite(end.real())) continue;
    const int64_t bits = bitcast_scalar(U32, F32, end).integer;
    for (const int64_t bias : {int64_t{0}, kTf32Step / 2}) {
      result = hull_of_reals(result, exactly(F32, bitcast_scalar(F32, U32, {(bits + bias) & -kTf32Step})));
    }
  }
  return flushed_or_not(F32, result);
}

/// The half in which an instruction takes both factors unchanged.
std::optional<ScalarType> common_half(const Enclosure& a, const Enclosure& b) {
  const auto [least, most] = std::minmax(a.narrow_type, b.narrow_type);
  if (least == Bool || (least != I8 && least != most)) return std::nullopt;
  return most == I8 ? F16 : most;
}

}  // namespace

std::optional<Enclosure> MatrixFreedoms::product(const Enclosure& a, const Enclosure& b) const {
  const std::optional<ScalarType> half = !takes_halves ? std::nullopt : factor_type ? factor_type : common_half(a, b);
  if (!half && !allows_tf32) return std::nullopt;
  const auto factor = [&](const Enclosure& value) {
    const Enclosure narrow = half ? as_half(*half, value) : value;
    return allows_tf32 ? hull_of_reals(narrow, as_tf32(value)) : narrow;
  };
  return flushed_or_not(F32, enclose(Op::Mul, F32, factor(a), factor(b)));
}

std::optional<Enclosure> MatrixFreedoms::product(const Enclosure& term) const {
  const bool is_rounded = takes_halves && factor_type;
  if (!term.is_product || (!is_rounded && !allows_tf32)) return std::nullopt;
  const double each = std::max(is_rounded ? format_of(*factor_type).epsilon / 2 : 0, allows_tf32 ? kTf32Epsilon : 0);
  const Enclosure scale = {.low = Scalar::of_real((1 - each) * (1 - each)),
                           .high = Scalar::of_real((1 + each) * (1 + each))};
  return flushed_or_not(F32, enclose(Op::Mul, F32, term, scale));
}

}  // namespace tw
