#include <cmath>
#include <limits>

#include "lower/math/functions.h"

namespace tw::math {
namespace {

/// The exact remainder of two magnitudes. It is inlined for the quotients that multiply back without rounding.
Real unsigned_remainder(const Real& dividend, const Real& divisor) {
  const ScalarType type = dividend.type();
  if (!dividend.is_fused() && !dividend.is_single()) return operation(Op::Mod, dividend, divisor);
  const Real count = floor(dividend / divisor);
  const ScalarType wide = dividend.is_fused() ? type : ScalarType::F64;
  const Real rest = mul_add(-count.to(wide), divisor.to(wide), dividend.to(wide)).to(type);
  // The division may have rounded up to the next whole number.
  const Real inlined = choose(rest < 0, rest + divisor, rest);
  const Expr is_exact =
      both(count < std::ldexp(1.0, count.fraction_bits()), divisor < std::numeric_limits<double>::infinity());
  return choose(negation(is_exact), operation(Op::Mod, dividend, divisor), inlined);
}

/// C's `fmod`. The `Mod` that remains in it sees only magnitudes, for which it means the same as the language's `%`.
Real truncated_remainder(const Real& a, const Real& b) {
  return flip_sign(unsigned_remainder(abs(a), abs(b)), sign_bit(a));
}

/// Whether rounding the quotient down differs from truncating it.
Expr opposes(const Real& remainder, const Real& divisor) {
  return both(is_unequal(remainder, 0), (remainder < 0) ^ (divisor < 0));
}

}  // namespace

Real floor_remainder(const Real& a, const Real& b) {
  const Real remainder = truncated_remainder(a, b);
  const Real moved = choose(opposes(remainder, b), remainder + b, remainder);
  return choose(is_equal(remainder, 0), from_bits(b, sign_bit(b)), moved);
}

Real floor_quotient(const Real& a, const Real& b) {
  const Real remainder = truncated_remainder(a, b);
  const Real truncated = (a - remainder) / b;
  const Real quotient = choose(opposes(remainder, b), truncated - 1, truncated);
  const Real whole = floor(quotient);
  const Real nearest = choose(quotient - whole > 0.5, whole + 1, whole);
  const Real plain = a / b;
  return choose(is_equal(b, 0), plain, choose(is_equal(quotient, 0), from_bits(a, sign_bit(plain)), nearest));
}

}  // namespace tw::math
