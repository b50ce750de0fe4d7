#include "codegen/c_like/arithmetic.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "expr/interval.h"

namespace tw::c_like {
namespace {

using enum ScalarType;

/// A range is the whole type's wherever the operation may wrap.
bool may_wrap(const Expr& node) {
  const Interval whole = range_of(node.type());
  return node->range.lowest == whole.lowest && node->range.highest == whole.highest;
}

/// Unlike the cached range, this also knows the constants of `u64`.
bool lies_within(const Expr& expr, int64_t low, int64_t high) {
  const std::optional<int64_t> value = as_integer(expr);
  return value ? *value >= low && *value <= high : expr.type() != U64 && expr->range.within(low, high);
}

ScalarType unsigned_type(ScalarType type) { return integer_type(bytes_of(type), false); }

Code logic(Op op, const Code& left, const Code& right) {
  if (op == Op::Xor) return infix(left, "!=", right, Binding::Comparison, Bool);
  return op == Op::And ? infix(left, "&&", right, Binding::And, Bool) : infix(left, "||", right, Binding::Or, Bool);
}

}  // namespace

Binding binding_of(Op op) {
  if (is_comparison(op)) return Binding::Comparison;
  if (op == Op::Add || op == Op::Sub) return Binding::Sum;
  if (op == Op::Shl || op == Op::Shr) return Binding::Shift;
  return op == Op::And || op == Op::Or || op == Op::Xor ? Binding::Bits : Binding::Product;
}

ScalarType Arithmetic::held_type(const Expr& expr) const {
  if (expr.lanes() > 1) return expr.type() == Bool ? I32 : expr.type();
  const bool may_narrow = expr.op() == Op::Const || dialect_.narrows_indices();
  return may_narrow && expr.type() == I64 && expr->range.within(INT32_MIN, INT32_MAX) ? I32 : expr.type();
}

ScalarType Arithmetic::working_type(const Expr& node) const {
  const ScalarType type = node[0].type();
  if (bytes_of(type) < 4) return type == U16 ? U32 : I32;  // the product of two `u16`s overflows an `int`
  if (type != I64) return type;
  const auto is_wide = [&](const Expr& expr) { return held_type(expr) == I64; };
  return is_wide(node) || std::ranges::any_of(node->operands, is_wide) ? I64 : I32;
}

Code Arithmetic::literal(ScalarType type, Scalar value) const {
  if (is_float(type)) return real_literal(type, value);
  Code code{.type = type, .integer = value.integer};
  const std::string_view suffix = bytes_of(type) == 8 ? dialect_.long_suffix() : "";
  if (type == Bool) {
    code.text = value.integer != 0 ? "true" : "false";
  } else if (bytes_of(type) < 4) {
    code.text = dialect_.convert(type, literal(I32, value)).text;
  } else if (is_unsigned(type)) {
    const auto bits = static_cast<uint64_t>(value.integer);
    code.text = bits < (1U << 28U) ? fmt::format("{}u{}", bits, suffix) : fmt::format("{:#x}u{}", bits, suffix);
  } else if (value.integer == range_of(type).lowest) {
    code.text = fmt::format("({}{} - 1)", value.integer + 1, suffix);
  } else {
    code.text = fmt::format("{}{}", value.integer, suffix);
    if (value.integer < 0) code.binding = Binding::Prefix;
  }
  return code;
}

Code Arithmetic::real_literal(ScalarType type, Scalar value) const {
  const double real = value.real();
  if (!is_half(type) && std::isinf(real))
    return real < 0 ? prefix("-", dialect_.infinity(type)) : dialect_.infinity(type);
  if (is_half(type) || std::isnan(real)) {
    const ScalarType bits = unsigned_type(type);
    const auto pattern = static_cast<uint64_t>(bitcast_scalar(bits, type, value).integer);
    return dialect_.bitcast(type, {.text = fmt::format("{:#x}", pattern), .type = bits});
  }
  std::string text = type == F32 ? fmt::format("{}", static_cast<float>(real)) : fmt::format("{}", real);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return {.text = type == F32 ? text + "f" : text,
          .type = type,
          .binding = std::signbit(real) ? Binding::Prefix : Binding::Primary};
}

Code Arithmetic::as(ScalarType type, const Code& value) const {
  if (value.type == type) return value;
  ensure(!is_float(type) && !is_float(value.type), "a value has another type than its place");
  if (value.integer) return literal(type, wrap_integer(type, *value.integer));
  if (type == Bool) return dialect_.convert(type, value);
  if (value.unconverted && bytes_of(type) <= bytes_of(value.type)) return as(type, *value.unconverted);
  Code converted = dialect_.convert(type, value);
  converted.unconverted = std::make_shared<const Code>(value);
  return converted;
}

Code Arithmetic::apply(const Expr& node, const std::vector<Code>& operands) const {
  return as(held_type(node), any_operation(node, operands));
}

Code Arithmetic::inline_code(const Expr& expr, const ExprMap<Code>& leaves) const {
  if (expr.op() == Op::Var) return leaves.at(expr);
  std::vector<Code> operands;
  operands.reserve(expr->operands.size());
  for (const Expr& next : expr->operands) operands.push_back(inline_code(next, leaves));
  return apply(expr, operands);
}

Code Arithmetic::any_operation(const Expr& node, const std::vector<Code>& operands) const {
  const Op op = node.op();
  ensure(op >= Op::Cast && op <= Op::DotPairs && node.lanes() == 1, "an operation is not a scalar one of Lane IR");
  const bool has_float = is_float(node.type()) || is_float(node[0].type());
  if (op == Op::Select) return choice(node, operands);
  if (op == Op::Cast) return has_float ? dialect_.cast(node.type(), operands[0]) : operands[0];
  if (op == Op::Bitcast) {
    return has_float ? dialect_.bitcast(node.type(), as(node[0].type(), operands[0])) : operands[0];
  }
  return has_float ? real_operation(op, operands) : integer_operation(node, operands);
}

Code Arithmetic::by_function(Op op, ScalarType type, std::vector<Code> operands) const {
  for (Code& operand : operands) operand = as(type, operand);
  return invoke(dialect_.function(op, type), operands, op == Op::IsNan || op == Op::IsInf ? Bool : type);
}

Code Arithmetic::by_operator(Op op, ScalarType type, const Code& left, const Code& right) const {
  // C widens an `i32` that meets an `i64`, and anything narrower to an `i32`.
  const auto operand = [&](const Code& code, bool other_has_type) {
    if (type == I32 && bytes_of(code.type) < 4 && !code.integer) return code;
    return type == I64 && other_has_type ? code : as(type, code);
  };
  return infix(operand(left, right.type == type), op == Op::FloorDiv ? "/" : name_of(op), operand(right, true),
               binding_of(op), is_comparison(op) ? Bool : type);
}

Code Arithmetic::choice(const Expr& node, const std::vector<Code>& operands) const {
  return conditional(operands[0], as(held_type(node), operands[1]), as(held_type(node), operands[2]));
}

Code Arithmetic::real_operation(Op op, const std::vector<Code>& operands) const {
  const ScalarType type = operands[0].type;
  if (op == Op::Neg) return prefix("-", operands[0]);
  const bool has_operator =
      is_comparison(op) || (op >= Op::Add && op <= Op::Mul) || (op == Op::Div && dialect_.has_exact_quotient(type));
  return has_operator ? by_operator(op, type, operands[0], operands[1]) : by_function(op, type, operands);
}

Code Arithmetic::integer_operation(const Expr& node, const std::vector<Code>& operands) const {
  const Op op = node.op();
  const ScalarType own = node[0].type();
  const ScalarType type = working_type(node);
  const bool overflows = is_signed(own) && bytes_of(own) >= 4 && may_wrap(node);
  switch (op) {
    case Op::Not: return own == Bool ? prefix("!", operands[0]) : prefix("~", as(type, operands[0]));
    case Op::Neg: return overflows ? by_function(op, type, operands) : prefix("-", as(type, operands[0]));
    case Op::Abs: return is_signed(own) ? by_function(op, type, operands) : operands[0];
    case Op::Add:
    case Op::Sub:
    case Op::Mul: return overflows ? by_function(op, type, operands) : by_operator(op, type, operands[0], operands[1]);
    case Op::FloorDiv:
    case Op::Mod: return division(node, type, operands[0], operands[1]);
    case Op::Shl:
    case Op::Shr: return shift(node, type, operands[0], operands[1]);
    case Op::And:
    case Op::Or:
    case Op::Xor:
      return own == Bool ? logic(op, operands[0], operands[1]) : by_operator(op, type, operands[0], operands[1]);
    case Op::MulAdd:
      return by_function(Op::Add, type, {by_function(Op::Mul, type, {operands[0], operands[1]}), operands[2]});
    default:
      return is_comparison(op) ? by_operator(op, type, operands[0], operands[1]) : by_function(op, type, operands);
  }
}

Code Arithmetic::division(const Expr& node, ScalarType type, const Code& left, const Code& right) const {
  const Op op = node.op();
  if (!lies_within(node[1], 1, INT64_MAX)) return by_function(op, type, {left, right});
  if (right.integer && std::has_single_bit(static_cast<uint64_t>(*right.integer))) {
    if (op == Op::Mod) return by_operator(Op::And, type, left, literal(right.type, {*right.integer - 1}));
    const Code count = literal(I32, {std::countr_zero(static_cast<uint64_t>(*right.integer))});
    return infix(as(type, left), ">>", count, Binding::Shift, type);
  }
  if (is_signed(node.type()) && node[0]->range.lowest < 0) return by_function(op, type, {left, right});
  const bool fits_32_bits = lies_within(node[0], 0, UINT32_MAX) && lies_within(node[1], 1, UINT32_MAX);
  return by_operator(op, fits_32_bits ? U32 : unsigned_type(type), left, right);
}

Code Arithmetic::shift(const Expr& node, ScalarType type, const Code& left, const Code& right) const {
  const Op op = node.op();
  if (!lies_within(node[1], 0, bits_of(node.type()) - 1)) return by_function(op, node.type(), {left, right});
  if (!lies_within(node[1], 0, bits_of(type) - 1)) type = I64;
  if (op == Op::Shl && (may_wrap(node) || node[0]->range.lowest < 0)) type = unsigned_type(type);
  return infix(as(type, left), name_of(op), as(I32, right), Binding::Shift, type);
}

}  // namespace tw::c_like
