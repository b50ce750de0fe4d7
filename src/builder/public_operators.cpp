// The operators and functions of tilewright/builder.h.

#include "builder/expressions.h"
#include "builder/internals.h"
#include "lang/vocabulary.h"
#include "support/diagnostic.h"

namespace tilewright {
namespace {

namespace inner = tw::builder;
using Inside = BuilderInternals;

Expr unary(std::string_view symbol, const Expr& x) {
  return Inside::make([&] { return inner::unary(symbol, Inside::of(x)); });
}

Expr binary(std::string_view symbol, const Expr& a, const Expr& b) {
  return Inside::make([&] { return inner::binary(symbol, Inside::of(a), Inside::of(b)); });
}

bool is_comparison(const inner::Formula& formula) {
  return formula.kind == inner::FormulaKind::Binary &&
         tw::lang::find_binary_operator(formula.symbol)->precedence == tw::lang::Precedence::Comparison;
}

/// The language chains `0 <= i < n`, where C++ compares a bool with `n`. It groups `a == b < c` from the right.
Expr compare(std::string_view symbol, const Expr& a, const Expr& b) {
  return Inside::make([&] {
    const inner::FormulaRef left = Inside::of(a);
    const inner::FormulaRef right = Inside::of(b);
    if (left->type != right->type && (is_comparison(*left) || is_comparison(*right))) {
      tw::fail(tw::Code::Type, "a comparison is compared with a number, as C++ reads `a < b < c`", {},
               "write `a < b && b < c`; to use a comparison as 0 or 1, `cast` it");
    }
    return inner::binary(symbol, left, right);
  });
}

Expr call(std::string_view name, const Exprs& arguments) {
  return Inside::make([&] { return inner::function_call(name, Inside::of(arguments)); });
}

Expr reduce(std::string_view name, const Expr& term, const Exprs& axes) {
  return Inside::make([&] { return inner::reduction(name, Inside::of(term), Inside::of(axes)); });
}

Expr extreme(std::string_view name, const Expr& first, const Expr& second) {
  return Inside::make([&] { return inner::extreme(name, Inside::of(first), Inside::of(second)); });
}

}  // namespace

Expr sum(const Expr& term, const Expr& axis) { return reduce("sum", term, {axis}); }
Expr prod(const Expr& term, const Expr& axis) { return reduce("prod", term, {axis}); }
Expr argmin(const Expr& term, const Expr& axis) { return reduce("argmin", term, {axis}); }
Expr argmax(const Expr& term, const Expr& axis) { return reduce("argmax", term, {axis}); }
Expr sum(const Expr& term, const Exprs& axes) { return reduce("sum", term, axes); }
Expr prod(const Expr& term, const Exprs& axes) { return reduce("prod", term, axes); }
Expr min(const Expr& term, const Exprs& axes) { return reduce("min", term, axes); }
Expr max(const Expr& term, const Exprs& axes) { return reduce("max", term, axes); }
Expr min(const Expr& first, const Expr& second) { return extreme("min", first, second); }
Expr max(const Expr& first, const Expr& second) { return extreme("max", first, second); }

Expr operator+(const Expr& x) { return unary("+", x); }
Expr operator-(const Expr& x) { return unary("-", x); }
Expr operator~(const Expr& x) { return unary("~", x); }
Expr operator!(const Expr& x) { return unary("not", x); }
Expr operator+(const Expr& a, const Expr& b) { return binary("+", a, b); }
Expr operator-(const Expr& a, const Expr& b) { return binary("-", a, b); }
Expr operator*(const Expr& a, const Expr& b) { return binary("*", a, b); }
Expr operator/(const Expr& a, const Expr& b) { return binary("/", a, b); }
Expr operator%(const Expr& a, const Expr& b) { return binary("%", a, b); }
Expr operator<<(const Expr& a, const Expr& b) { return binary("<<", a, b); }
Expr operator>>(const Expr& a, const Expr& b) { return binary(">>", a, b); }
Expr operator&(const Expr& a, const Expr& b) { return binary("&", a, b); }
Expr operator|(const Expr& a, const Expr& b) { return binary("|", a, b); }
Expr operator^(const Expr& a, const Expr& b) { return binary("^", a, b); }
Expr operator<(const Expr& a, const Expr& b) { return compare("<", a, b); }
Expr operator<=(const Expr& a, const Expr& b) { return compare("<=", a, b); }
Expr operator>(const Expr& a, const Expr& b) { return compare(">", a, b); }
Expr operator>=(const Expr& a, const Expr& b) { return compare(">=", a, b); }
Expr operator==(const Expr& a, const Expr& b) { return compare("==", a, b); }
Expr operator!=(const Expr& a, const Expr& b) { return compare("!=", a, b); }
Expr operator&&(const Expr& a, const Expr& b) { return binary("and", a, b); }
Expr operator||(const Expr& a, const Expr& b) { return binary("or", a, b); }
Expr floor_div(const Expr& a, const Expr& b) { return binary("//", a, b); }
Expr power(const Expr& a, const Expr& b) { return binary("**", a, b); }

Expr where(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  return Inside::make(
      [&] { return inner::conditional(Inside::of(condition), Inside::of(if_true), Inside::of(if_false)); });
}

Expr cast(const Expr& x, Type type) {
  return Inside::make([&] { return inner::cast_to(tw::inner_type(type), Inside::of(x)); });
}

Expr clamp(const Expr& x, const Expr& lowest, const Expr& highest) { return call("clamp", {x, lowest, highest}); }
Expr minimum(const Expr& a, const Expr& b) { return call("min", {a, b}); }
Expr maximum(const Expr& a, const Expr& b) { return call("max", {a, b}); }
Expr pow(const Expr& a, const Expr& b) { return call("pow", {a, b}); }
Expr atan2(const Expr& a, const Expr& b) { return call("atan2", {a, b}); }
Expr abs(const Expr& x) { return call("abs", {x}); }
Expr floor(const Expr& x) { return call("floor", {x}); }
Expr ceil(const Expr& x) { return call("ceil", {x}); }
Expr round(const Expr& x) { return call("round", {x}); }
Expr sqrt(const Expr& x) { return call("sqrt", {x}); }
Expr rsqrt(const Expr& x) { return call("rsqrt", {x}); }
Expr exp(const Expr& x) { return call("exp", {x}); }
Expr expm1(const Expr& x) { return call("expm1", {x}); }
Expr log(const Expr& x) { return call("log", {x}); }
Expr log1p(const Expr& x) { return call("log1p", {x}); }
Expr sin(const Expr& x) { return call("sin", {x}); }
Expr cos(const Expr& x) { return call("cos", {x}); }
Expr tan(const Expr& x) { return call("tan", {x}); }
Expr tanh(const Expr& x) { return call("tanh", {x}); }
Expr erf(const Expr& x) { return call("erf", {x}); }
Expr sigmoid(const Expr& x) { return call("sigmoid", {x}); }
Expr isnan(const Expr& x) { return call("isnan", {x}); }
Expr isinf(const Expr& x) { return call("isinf", {x}); }

}  // namespace tilewright
