#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "expr/expr.h"

namespace tw::math {

/// An `f32` or `f64` expression that formulas can be written with. Each operation becomes one node, rounded as written.
class Real {
 public:
  /// `fused` says whether the processor has a fused multiply-add; what is computed from this value inherits it.
  Real(Expr expr, bool fused) : expr_(std::move(expr)), fused_(fused) {}
  /// A literal, which takes the type of the operand that it meets.
  Real(double literal) : literal_(literal) {}

  [[nodiscard]] const Expr& expr() const { return expr_; }
  [[nodiscard]] Expr as(ScalarType type) const { return expr_ ? expr_ : real_constant(type, literal_); }
  [[nodiscard]] ScalarType type() const { return expr_.type(); }
  [[nodiscard]] bool is_fused() const { return fused_; }
  [[nodiscard]] bool is_single() const { return type() == ScalarType::F32; }
  [[nodiscard]] int fraction_bits() const { return is_single() ? 23 : 52; }
  [[nodiscard]] int exponent_bias() const { return is_single() ? 127 : 1023; }

  /// Another expression for the same processor.
  [[nodiscard]] Real with(Expr expr) const { return {std::move(expr), fused_}; }
  [[nodiscard]] Real to(ScalarType type) const { return with(cast(type, expr_)); }

 private:
  Expr expr_;
  double literal_ = 0;
  bool fused_ = false;
};

using Coefficients = std::span<const double>;

/// The table that suits the type of `x`.
inline Coefficients table_for(const Real& x, Coefficients f32, Coefficients f64) { return x.is_single() ? f32 : f64; }

Real operation(Op op, const Real& a);
Real operation(Op op, const Real& a, const Real& b);

inline Real operator-(const Real& a) { return operation(Op::Neg, a); }
inline Real operator+(const Real& a, const Real& b) { return operation(Op::Add, a, b); }
inline Real operator-(const Real& a, const Real& b) { return operation(Op::Sub, a, b); }
inline Real operator*(const Real& a, const Real& b) { return operation(Op::Mul, a, b); }
inline Real operator/(const Real& a, const Real& b) { return operation(Op::Div, a, b); }
inline Expr operator<(const Real& a, const Real& b) { return operation(Op::Lt, a, b).expr(); }
inline Expr operator>(const Real& a, const Real& b) { return b < a; }
inline Expr is_equal(const Real& a, const Real& b) { return operation(Op::Eq, a, b).expr(); }
inline Expr is_unequal(const Real& a, const Real& b) { return operation(Op::Ne, a, b).expr(); }
inline Real abs(const Real& x) { return operation(Op::Abs, x); }
inline Real floor(const Real& x) { return operation(Op::Floor, x); }
inline Real sqrt(const Real& x) { return operation(Op::Sqrt, x); }

/// One of the two branches must not be a literal.
Real choose(const Expr& condition, const Real& if_true, const Real& if_false);
/// `a * b + c`, rounded once exactly where the processor can, so that the bits never depend on a later choice.
Real mul_add(const Real& a, const Real& b, const Real& c);
/// Two instructions, through which NaN passes.
Real clamp(const Real& x, double low, double high);
/// By Horner's rule; the coefficients run from the lowest power up.
Real polynomial(const Real& x, Coefficients coefficients);

/// The bits of `x` as an unsigned integer, and the way back to the type of `like`.
Expr to_bits(const Real& x);
Real from_bits(const Real& like, const Expr& bits);
/// The bits that `value` has in the type of `like`.
int64_t bits_of_literal(const Real& like, double value);

Expr operator&(const Expr& bits, int64_t mask);
Expr operator|(const Expr& a, const Expr& b);
Expr operator^(const Expr& a, const Expr& b);
Expr operator<<(const Expr& bits, int count);
Expr operator>>(const Expr& bits, int count);

/// The sign bit of `x` in its place, with all other bits 0.
Expr sign_bit(const Real& x);
Expr has_sign_bit(const Real& x);
/// `x`, negated where `sign` holds a sign bit.
Real flip_sign(const Real& x, const Expr& sign);

/// A whole number, both as a float and as an integer, without the cost of a conversion.
struct Whole {
  Real value;
  Expr bits;  // the low bits hold the number plus its offset, in two's complement

  /// The float whose exponent field is the number plus its offset: 0 for a field of 0, infinity for one of all ones.
  [[nodiscard]] Real power_of_two() const { return from_bits(value, bits << value.fraction_bits()); }
};

/// The whole number nearest to `x * factor`, which must be below 2^22 for `f32` and 2^51 for `f64`.
Whole round_product(const Real& x, double factor, int offset);

/// `x - count * scale * (the sum of pieces)`. The largest piece goes first, so that its cancellation is exact.
Real subtract_multiple(Real x, const Real& count, Coefficients pieces, double scale = 1);

}  // namespace tw::math
