#include "lang/operations.h"

#include "expr/factor_type.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <vector>

#include "lang/hints.h"

namespace tw::lang {
namespace {

using Operands = std::span<const Value>;

bool all_weak(Operands operands) { return std::ranges::all_of(operands, &Value::is_weak); }

/// What a test on unknown types gives.
Value some_bool() { return fixed_value(bool_constant(true), ScalarType::Bool); }

/// `op` on operands brought to `type`.
Value compute(Op op, ScalarType type, Operands operands) {
  std::vector<Expr> arguments;
  for (const Value& operand : operands) arguments.push_back(adapted(operand, type));
  const Expr result = call(op, arguments);
  if (!all_weak(operands)) return fixed_value(result, result.type() == ScalarType::Bool ? ScalarType::Bool : type);
  if (!std::ranges::all_of(operands, &Value::is_literal)) return weak_value(result);
  return weak_value(constant(result.type(), apply(op, type, arguments.front()->value, arguments.back()->value)));
}

ScalarType numeric_type(Operands operands, const Span& symbol) {
  const ScalarType type = common_type(operands, symbol);
  if (type == ScalarType::Bool) {
    fail(Code::Type, fmt::format("'{}' is arithmetic, which bools alone do not have", symbol.text), symbol.loc,
         fmt::format("write {}, or use `and`, `or` and `not`", cast_text(ScalarType::I32, operands[0])));
  }
  return type;
}

ScalarType real_type(Operands operands, const Span& symbol) {
  const ScalarType type = numeric_type(operands, symbol);
  if (is_float(type)) return type;
  return all_weak(operands) ? ScalarType::F64 : ScalarType::F32;
}

void refuse_floats(Operands operands, const Span& symbol) {
  for (const Value& operand : operands) {
    if (!is_float(operand.type)) continue;
    const std::string hint = symbol.text == "^" ? "`^` is exclusive or: write a power with `**`"
                                                : fmt::format("write {}; a comparison next to it needs parentheses",
                                                              cast_text(ScalarType::I32, operand));
    fail(Code::Type,
         fmt::format("'{}' needs integers, but `{}` is {}", symbol.text, excerpt(operand.source.text),
                     type_text(operand)),
         symbol.loc, hint);
  }
}

Value compare(Op op, Operands operands, const Span& symbol) {
  if (any_unknown(operands)) return some_bool();
  const ScalarType type = common_type(operands, symbol);
  const bool orders_bools = type == ScalarType::Bool && (op == Op::Lt || op == Op::Le);
  return compute(op, orders_bools ? ScalarType::U8 : type, operands);
}

Value power(Operands operands, const Span& symbol) {
  // As in Python, `2 ** -1` is 0.5: nobody who writes it means 0.
  const Value& exponent = operands[1];
  const bool is_fraction = operands[0].is_weak() && exponent.is_literal() && exponent.type == ScalarType::I64 &&
                           exponent.expr->value.integer < 0;
  return compute(Op::Pow, is_fraction ? ScalarType::F64 : numeric_type(operands, symbol), operands);
}

Value choose(const Value& condition, const Expr& if_true, const Expr& if_false, ScalarType type, bool is_weak) {
  const Expr test = to_condition(condition);
  if (!is_weak) return fixed_value(select(test, if_true, if_false), type);
  if (condition.is_literal()) return weak_value(is_integer_constant(test, 1) ? if_true : if_false);
  return weak_value(select(test, if_true, if_false));
}

Value logical(bool is_and, const Value& left, const Value& right) {
  to_condition(left);
  const Expr rest = to_condition(right);
  const bool is_weak = left.is_weak() && right.is_weak();
  return is_and ? choose(left, rest, bool_constant(false), ScalarType::Bool, is_weak)
                : choose(left, bool_constant(true), rest, ScalarType::Bool, is_weak);
}

Value extreme(Op op, ScalarType type, const Value& a, const Value& b) {
  if (type == ScalarType::Bool) op = op == Op::Min ? Op::And : Op::Or;
  return compute(op, type, std::array{a, b});
}

/// `min`, `max` and `clamp`, whose operands all take one type.
Value extremes(const BuiltinFunction& function, const Span& name, Operands arguments) {
  const ScalarType type = common_type(arguments, name);
  Value result = arguments[0];
  if (!all_weak(arguments)) result = fixed_value(adapted(result, type), type);
  for (size_t position = 1; position < arguments.size(); ++position) {
    const bool is_lower_limit = function.kind == BuiltinFunction::Kind::Clamp && position == 1;
    result = extreme(is_lower_limit ? Op::Max : function.op, type, result, arguments[position]);
  }
  return result;
}

/// The value with no change, but no longer a bare index.
Value unchanged(const Value& value) { return {.expr = value.expr, .type = value.type, .typing = value.typing}; }

}  // namespace

Value apply_unary(const Span& symbol, const Value& operand) {
  const Operands operands(&operand, 1);
  if (symbol.text == "not") {
    to_condition(operand);
    return operand.is_unknown() ? some_bool() : compute(Op::Not, ScalarType::Bool, operands);
  }
  if (operand.is_unknown()) return unknown_value();
  if (symbol.text == "~") {
    refuse_floats(operands, symbol);
    return compute(Op::Not, common_type(operands, symbol), operands);
  }
  const ScalarType type = numeric_type(operands, symbol);
  if (symbol.text == "+") return unchanged(operand);
  // The digits of the lowest `i64` are past the highest.
  const bool is_lowest =
      operand.is_literal() && operand.type == ScalarType::U64 && as_integer(operand.expr) == INT64_MIN;
  return is_lowest ? weak_value(index_constant(INT64_MIN)) : compute(Op::Neg, type, operands);
}

Value apply_binary(const Span& symbol, const Value& left, const Value& right) {
  const BinaryOperator& binary = *find_binary_operator(symbol.text);
  if (binary.op == Op::Select) return logical(binary.precedence == Precedence::And, left, right);
  const auto operands = binary.swaps_operands ? std::array{right, left} : std::array{left, right};
  if (is_comparison(binary.op)) return compare(binary.op, operands, symbol);
  if (any_unknown(operands)) return unknown_value();
  switch (binary.op) {
    case Op::Div: return compute(Op::Div, real_type(operands, symbol), operands);
    case Op::Pow: return power(operands, symbol);
    case Op::And:
    case Op::Or:
    case Op::Xor: refuse_floats(operands, symbol); return compute(binary.op, common_type(operands, symbol), operands);
    case Op::Shl:
    case Op::Shr: refuse_floats(operands, symbol); [[fallthrough]];
    default: return compute(binary.op, numeric_type(operands, symbol), operands);
  }
}

Value apply_conditional(const Value& if_true, const Value& condition, const Value& if_false) {
  to_condition(condition);
  const std::array cases = {if_true, if_false};
  if (any_unknown(cases)) return unknown_value();
  const bool is_weak = condition.is_weak() && all_weak(cases);
  ScalarType type = common_type(cases, if_false.source);
  // With a condition on data there is no operand to adapt to, so weak cases stand alone.
  if (!is_weak && all_weak(cases) && type == ScalarType::F64) type = ScalarType::F32;
  const Expr first = adapted(if_true, type);
  return choose(condition, first, adapted(if_false, type), type, is_weak);
}

Value apply_function(const BuiltinFunction& function, const Span& name, std::span<const Value> arguments) {
  using Kind = BuiltinFunction::Kind;
  if (any_unknown(arguments)) return function.kind == Kind::Test ? some_bool() : unknown_value();
  switch (function.kind) {
    case Kind::Real: return compute(function.op, real_type(arguments, name), arguments);
    case Kind::Abs: return compute(Op::Abs, numeric_type(arguments, name), arguments);
    case Kind::Test:
      return compute(function.op, arguments[0].type == ScalarType::Bool ? ScalarType::F32 : real_type(arguments, name),
                     arguments);
    case Kind::Rounding: {
      const ScalarType type = numeric_type(arguments, name);
      return is_float(type) ? compute(function.op, type, arguments) : unchanged(arguments[0]);
    }
    case Kind::Extreme:
    case Kind::Clamp: return extremes(function, name, arguments);
  }
  fail_internal("unknown kind of function");
}

Value apply_reduction(ReduceKind kind, std::span<const IndexRange> ranges, const Value& body) {
  if (body.is_unknown()) return is_arg_reduction(kind) ? fixed_value(body.expr, ScalarType::I64) : unknown_value();
  const Value term = settled(body);
  const bool accumulates = kind == ReduceKind::Sum || kind == ReduceKind::Prod;
  const ScalarType type = accumulates && !is_float(term.type) && bytes_of(term.type) < 4 ? ScalarType::I32 : term.type;
  // Bools are ordered as bytes, which spares every back end a special case.
  Expr result = adapted(term, type == ScalarType::Bool ? ScalarType::U8 : type);
  for (size_t position = ranges.size(); position-- > 0;) {
    result = reduce(kind, ranges[position].index, ranges[position].begin, ranges[position].end, result);
    if (kind == ReduceKind::Sum && is_half(type)) result = with_factor_type(result, type);
  }
  return fixed_value(result, is_arg_reduction(kind) ? ScalarType::I64 : type);
}

}  // namespace tw::lang
