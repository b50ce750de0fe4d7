#include "lower/math/quotient.h"

#include <bit>
#include <cmath>

namespace tw::math {
namespace {

constexpr int kPrecision = 24;
/// The formula is within 2^-46 of the quotient, which is at most 8 units of `x * 2^shift - divisor * tie` for whole
/// significands.
constexpr int64_t kNearTie = 16;

/// Tries each significand whose quotient is so near to halfway between two floats that the formula could cross over.
bool rounds_near_ties_rightly(float divisor, SplitReciprocal parts) {
  int exponent = 0;
  const auto significand = static_cast<uint32_t>(std::ldexp(std::fabs(std::frexp(divisor, &exponent)), kPrecision));
  const int twos = std::countr_zero(significand);
  const int64_t odd = significand >> twos;
  for (int64_t distance = -(kNearTie >> twos); distance <= kNearTie >> twos; ++distance) {
    if (distance == 0) continue;
    // Halving modulo `odd` solves x * 2^(shift - twos) = distance.
    int64_t residue = (distance + odd) % odd;
    for (int shift = twos + 1; shift <= kPrecision + 1; ++shift) {
      residue = (residue % 2 == 0 ? residue : residue + odd) / 2;
      for (int64_t whole = residue; shift >= kPrecision && whole < int64_t{1} << kPrecision; whole += odd) {
        const auto x = static_cast<float>(whole);
        if (std::fma(x, parts.high, x * parts.low) != x / divisor) return false;
      }
    }
  }
  return true;
}

}  // namespace

std::optional<SplitReciprocal> split_reciprocal(float divisor) {
  const bool is_moderate = std::fabs(divisor) >= 0x1p-20F && std::fabs(divisor) <= 0x1p20F;
  if (!is_moderate) return std::nullopt;
  const double reciprocal = 1 / double{divisor};
  // Rounding toward zero gives both parts one sign, which carries infinities and zeros through.
  auto high = static_cast<float>(reciprocal);
  if (std::fabs(high) >= std::fabs(reciprocal)) high = std::nextafter(high, 0.0F);
  const SplitReciprocal parts{.high = high, .low = static_cast<float>(reciprocal - high)};
  return rounds_near_ties_rightly(divisor, parts) ? std::optional(parts) : std::nullopt;
}

Expr quotient_by_multiplying(const Expr& expr) {
  if (expr.op() != Op::Div || expr.type() != ScalarType::F32 || expr[1].op() != Op::Const) return expr;
  const auto divisor = static_cast<float>(expr[1]->value.real());
  const std::optional<SplitReciprocal> parts = split_reciprocal(divisor);
  if (!parts) return expr;
  const Expr& x = expr[0];
  if (double{1 / divisor} * divisor == 1) return x * real_constant(x.type(), 1 / divisor);
  return call(Op::Fma, {x, real_constant(x.type(), parts->high), x * real_constant(x.type(), parts->low)});
}

}  // namespace tw::math
