#include "gradient/rules.h"

#include <numbers>

#include "expr/simplify.h"
#include "gradient/steps.h"
#include "lang/value.h"

namespace tw::gradient {
namespace {

Expr operator/(const Expr& a, const Expr& b) { return call(Op::Div, {a, b}); }
Expr operator-(const Expr& a) { return a.op() == Op::Neg ? a[0] : call(Op::Neg, {a}); }

/// A divisor that many elements of `node` share is inverted once.
Expr divided(const Expr& a, const Expr& divisor, const Expr& node) {
  const bool is_shared = divisor.op() == Op::Const || free_vars(divisor).size() < free_vars(node).size();
  return is_shared ? a * simplify(real_constant(a.type(), 1) / divisor) : a / divisor;
}

Expr power_rule(const Expr& node, size_t operand, const Expr& value, const Expr& incoming) {
  const Expr& base = node[0];
  const Expr& exponent = node[1];
  const Expr zero = zero_of(node.type());
  // The formulas give 0 * inf at a base of 0, where the power is constant.
  if (operand == 0) {
    return simplify(select(equal(exponent, zero), zero, incoming * (exponent * call(Op::Pow, {base, exponent - 1}))));
  }
  return simplify(
      select(both(equal(base, zero), less_equal(zero, exponent)), zero, incoming * (value * call(Op::Log, {base}))));
}

}  // namespace

bool is_stepped(Op op) { return op == Op::Floor || op == Op::Ceil || op == Op::Round || op == Op::FloorDiv; }

Expr chain_rule(const Expr& node, size_t operand, const Expr& value, const Expr& incoming) {
  const Expr& g = incoming;
  const Expr& a = node[0];
  const Expr& b = node->operands.back();
  const auto number = [&](double real) { return real_constant(g.type(), real); };
  const bool is_first = operand == 0;
  switch (node.op()) {
    case Op::Cast: return cast(lang::computed_type(a.type()), g);
    case Op::Neg: return -g;
    case Op::Abs: return select(less(a, number(0)), -g, select(equal(a, number(0)), number(0), g));
    case Op::Sqrt: return g * number(0.5) / value;
    case Op::Rsqrt: return g * (number(-0.5) * value * value * value);
    case Op::Exp: return g * value;
    case Op::Expm1: return g * call(Op::Exp, {a});
    case Op::Log: return g / a;
    case Op::Log1p: return g / (a + 1);
    case Op::Sin: return g * call(Op::Cos, {a});
    case Op::Cos: return -(g * call(Op::Sin, {a}));
    case Op::Tan: return g * (number(1) + value * value);
    case Op::Tanh: return g * (number(1) - value * value);
    case Op::Erf: return g * (number(2 * std::numbers::inv_sqrtpi) * call(Op::Exp, {-(a * a)}));
    case Op::Sigmoid: return g * (value * (number(1) - value));
    case Op::Add: return g;
    case Op::Sub: return is_first ? g : -g;
    case Op::Mul: return g * (is_first ? b : a);
    case Op::Div:
      if (a == number(1)) return -(g * value * value);
      // Not over `b * b`, which overflows sooner than the gradient does.
      return is_first ? divided(g, b, node) : -divided(g * divided(a, b, node), b, node);
    case Op::Mod: return is_first ? g : -(g * call(Op::FloorDiv, {a, b}));
    case Op::Pow: return power_rule(node, operand, value, g);
    case Op::Atan2:
      return simplify(
          select(both(equal(a, number(0)), equal(b, number(0))), number(0), g * (is_first ? b : -a) / (a * a + b * b)));
    default: fail_internal("an operation has no rule for its derivative");
  }
}

}  // namespace tw::gradient
