#include <numbers>

#include "lower/math/coefficients.h"
#include "lower/math/functions.h"

namespace tw::math {
namespace {

using std::numbers::pi;

/// An angle as a count of quarter turns and a rest of about an eighth of a turn at most.
struct ReducedAngle {
  Expr quarters;  // only the low bits count
  Real rest;
};

/// The largest angle that `reduce_angle` is accurate for.
double reduction_limit(const Real& x) {
  if (!x.is_fused()) return 0x1p15;
  return x.is_single() ? 0x1p18 : 0x1p30;
}

ReducedAngle reduce_angle(const Real& x) {
  if (x.is_single() && !x.is_fused()) {
    const ReducedAngle wide = reduce_angle(x.to(ScalarType::F64));
    return {cast(ScalarType::U32, wide.quarters), wide.rest.to(ScalarType::F32)};
  }
  // Without fusing, the product of the count and a piece is exact only if the piece is short.
  const Coefficients pieces = x.is_fused() ? table_for(x, kHalfPiF32, kHalfPiF64) : kHalfPiShortF64;
  const Whole count = round_product(x, 2 / pi, 0);
  return {count.bits, subtract_multiple(x, count.value, pieces)};
}

Real reduced_sin(const Real& r) {
  const Real square = r * r;
  // Adding 0 makes the cube of either zero +0; the polynomial is negative, so the sum keeps the sign of a zero.
  return mul_add(mul_add(r, square, 0), polynomial(square, table_for(r, kSinF32, kSinF64)), r);
}

Real reduced_cos(const Real& r) {
  const Real square = r * r;
  return mul_add(square, polynomial(square, table_for(r, kCosF32, kCosF64)), 1);
}

/// Bit `place` of the count, moved to the sign.
Expr bit_as_sign(const Expr& quarters, int place) { return (quarters >> place) << (bits_of(quarters.type()) - 1); }

Expr is_odd(const ReducedAngle& angle) { return has_sign_bit(from_bits(angle.rest, bit_as_sign(angle.quarters, 0))); }

Real or_library_call(Op op, const Real& x, const Real& inlined) {
  return choose(abs(x) > reduction_limit(x), operation(op, x), inlined);
}

}  // namespace

Real sin(const Real& x) {
  const ReducedAngle angle = reduce_angle(x);
  const Real value = choose(is_odd(angle), reduced_cos(angle.rest), reduced_sin(angle.rest));
  return or_library_call(Op::Sin, x, flip_sign(value, bit_as_sign(angle.quarters, 1)));
}

Real cos(const Real& x) {
  const ReducedAngle angle = reduce_angle(x);
  const Real value = choose(is_odd(angle), reduced_sin(angle.rest), reduced_cos(angle.rest));
  return or_library_call(Op::Cos, x, flip_sign(value, bit_as_sign(angle.quarters + 1, 1)));
}

Real tan(const Real& x) {
  const ReducedAngle angle = reduce_angle(x);
  const Real sine = reduced_sin(angle.rest);
  const Real cosine = reduced_cos(angle.rest);
  return or_library_call(Op::Tan, x, choose(is_odd(angle), -cosine, sine) / choose(is_odd(angle), sine, cosine));
}

/// The arctangent of the smaller magnitude over the larger, reflected into the right octant.
Real atan2(const Real& y, const Real& x) {
  const Real rise = abs(y);
  const Real run = abs(x);
  const Expr is_steep = rise > run;
  const Real quotient = choose(is_steep, run, rise) / choose(is_steep, rise, run);
  // Two zeros and two infinities have an angle, though they have no quotient.
  const Real slope = choose(is_equal(rise, run), choose(rise > 0, 1, rise), quotient);
  const Real square = slope * slope;
  const Real octant = mul_add(slope * square, polynomial(square, table_for(x, kAtanF32, kAtanF64)), slope);
  const Real quadrant = choose(is_steep, pi / 2 - octant, octant);
  return flip_sign(choose(has_sign_bit(x), pi - quadrant, quadrant), sign_bit(y));
}

}  // namespace tw::math
