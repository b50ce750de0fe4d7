#include <cmath>
#include <limits>

#include "lower/math/functions.h"

namespace tw::math {
namespace {

/// C's `fmod`, which is exact. It is inlined for the quotients whose product with the divisor can be had exactly.
Real truncated_remainder(const Real& a, const Real& b) {
  Real library_call = operation(Op::Mod, a, b);
  if (!a.is_fused() && !a.is_single()) return library_call;
  const Real dividend = abs(a);
  const Real divisor = abs(b);
  const Real count = floor(dividend / divisor);
  const ScalarType wide = a.is_fused() ? a.type() : ScalarType::F64;
  const Real rest = mul_add(-count.to(wide), divisor.to(wide), dividend.to(wide)).to(a.type());
  // The division may have rounded up to the next whole number.
  const Real inlined = flip_sign(choose(rest < 0, rest + divisor, rest), sign_bit(a));
  const Expr is_exact =
      both(count < std::ldexp(1.0, a.fraction_bits()), divisor < std::numeric_limits<double>::infinity());
  return choose(negation(is_exact), library_call, inlined);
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
