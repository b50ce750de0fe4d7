#include "lower/math/real.h"

#include <cmath>

namespace tw::math {
namespace {

const Real& typed_one(const Real& a, const Real& b) { return a.expr() ? a : b; }

ScalarType bits_type(const Real& x) { return x.is_single() ? ScalarType::U32 : ScalarType::U64; }

Expr with_integer(Op op, const Expr& a, int64_t b) { return call(op, {a, integer_constant(a.type(), b)}); }

}  // namespace

Real operation(Op op, const Real& a) { return a.with(call(op, {a.expr()})); }

Real operation(Op op, const Real& a, const Real& b) {
  const Real& model = typed_one(a, b);
  return model.with(call(op, {a.as(model.type()), b.as(model.type())}));
}

Real choose(const Expr& condition, const Real& if_true, const Real& if_false) {
  const Real& model = typed_one(if_true, if_false);
  return model.with(select(condition, if_true.as(model.type()), if_false.as(model.type())));
}

Real mul_add(const Real& a, const Real& b, const Real& c) {
  const Real& model = typed_one(a, b);
  if (!model.is_fused()) return a * b + c;
  return model.with(call(Op::Fma, {a.as(model.type()), b.as(model.type()), c.as(model.type())}));
}

Real clamp(const Real& x, double low, double high) {
  const Real raised = choose(x < low, low, x);
  return choose(high < raised, high, raised);
}

Real polynomial(const Real& x, Coefficients coefficients) {
  if (coefficients.size() == 1) return coefficients[0];
  return mul_add(polynomial(x, coefficients.subspan(1)), x, coefficients[0]);
}

Expr to_bits(const Real& x) { return bitcast(bits_type(x), x.expr()); }

Real from_bits(const Real& like, const Expr& bits) { return like.with(bitcast(like.type(), bits)); }

int64_t bits_of_literal(const Real& like, double value) {
  return bitcast_scalar(bits_type(like), like.type(), round_real(like.type(), value)).integer;
}

Expr operator&(const Expr& bits, int64_t mask) { return with_integer(Op::And, bits, mask); }
Expr operator|(const Expr& a, const Expr& b) { return call(Op::Or, {a, b}); }
Expr operator^(const Expr& a, const Expr& b) { return call(Op::Xor, {a, b}); }
Expr operator<<(const Expr& bits, int count) { return with_integer(Op::Shl, bits, count); }
Expr operator>>(const Expr& bits, int count) { return with_integer(Op::Shr, bits, count); }

Expr sign_bit(const Real& x) { return to_bits(x) & bits_of_literal(x, -0.0); }

Expr has_sign_bit(const Real& x) {
  return with_integer(Op::Lt, bitcast(x.is_single() ? ScalarType::I32 : ScalarType::I64, x.expr()), 0);
}

Real flip_sign(const Real& x, const Expr& sign) { return from_bits(x, to_bits(x) ^ sign); }

Whole round_product(const Real& x, double factor, int offset) {
  // Floats of this size are 1 apart, so adding it rounds, and leaves the integer at the bottom of the fraction.
  const double shifter = std::ldexp(1.5, x.fraction_bits()) + offset;
  const Real shifted = mul_add(x, factor, shifter);
  return {shifted - shifter, to_bits(shifted)};
}

Real subtract_multiple(Real x, const Real& count, Coefficients pieces, double scale) {
  for (const double piece : pieces) x = mul_add(count, -scale * piece, x);
  return x;
}

}  // namespace tw::math
