#include "lang/value.h"

#include <fmt/core.h>

#include <algorithm>

#include "expr/print.h"
#include "lang/hints.h"

namespace tw::lang {
namespace {

enum class Kind : uint8_t { Bool, Integer, Float };

Kind kind_of(ScalarType type) { return is_float(type) ? Kind::Float : is_integer(type) ? Kind::Integer : Kind::Bool; }

/// The narrowest type that holds both, if there is one.
std::optional<ScalarType> promoted(ScalarType a, ScalarType b) {
  if (a == b) return a;
  if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
  if (is_half(a) && is_half(b)) return ScalarType::F32;
  if (is_signed(a) == is_signed(b)) return bytes_of(a) > bytes_of(b) ? a : b;
  if (is_signed(b)) std::swap(a, b);
  if (b == ScalarType::U64) return std::nullopt;
  return integer_type(std::max(bytes_of(a), 2 * bytes_of(b)), true);
}

ScalarType default_type(Kind kind) {
  return kind == Kind::Float ? ScalarType::F32 : kind == Kind::Integer ? ScalarType::I64 : ScalarType::Bool;
}

bool fits(const Value& literal, ScalarType type) {
  const int64_t integer = literal.expr->value.integer;
  if (literal.type == ScalarType::U64) return type == ScalarType::U64;
  return wrap_integer(type, integer).integer == integer && (integer >= 0 || is_signed(type));
}

[[noreturn]] void fail_to_fit(const Value& literal, ScalarType type) {
  const std::string way_out =
      literal.type == ScalarType::U64
          ? fmt::format("write {}", cast_text(ScalarType::U64, literal))
          : fmt::format("use a wider or a signed type, or write {} to let it wrap", cast_text(type, literal));
  fail(Code::Type, fmt::format("{} does not fit {}", to_string(literal.expr), name_of(type)), literal.source.loc,
       way_out);
}

[[noreturn]] void fail_to_promote(std::span<const Value> operands, ScalarType signed_type, const Span& symbol) {
  const auto has_sign = [](const Value& value) { return !value.is_weak() && is_signed(value.type); };
  const auto is_u64 = [](const Value& value) { return !value.is_weak() && value.type == ScalarType::U64; };
  const auto with_sign = std::ranges::find_if(operands, has_sign);
  fail(Code::Type, fmt::format("no type holds both u64 and {}", name_of(signed_type)), symbol.loc,
       fmt::format("write {} or {}", cast_text(ScalarType::U64, *with_sign),
                   cast_text(ScalarType::I64, *std::ranges::find_if(operands, is_u64))));
}

}  // namespace

Value unknown_value() { return {.expr = index_constant(0), .typing = Typing::Unknown}; }

Value weak_value(Expr expr) {
  const ScalarType type = expr.type();
  return {.expr = std::move(expr), .type = type, .typing = Typing::Weak};
}

Value fixed_value(const Expr& expr, ScalarType type) {
  return {.expr = converted(computed_type(type), expr), .type = type};
}

bool any_unknown(std::span<const Value> values) { return std::ranges::any_of(values, &Value::is_unknown); }

Expr converted(ScalarType type, const Expr& expr) {
  if (expr.type() == type) return expr;
  if (expr.op() == Op::Const) return constant(type, cast_scalar(type, expr.type(), expr->value));
  const bool is_widened_half = expr.op() == Op::Cast && expr.type() == ScalarType::F32 && is_half(expr[0].type());
  return is_widened_half && expr[0].type() == type ? expr[0] : cast(type, expr);
}

ScalarType common_type(std::span<const Value> operands, const Span& symbol) {
  std::optional<ScalarType> fixed;
  Kind weak_kind = Kind::Bool;
  for (const Value& operand : operands) {
    if (operand.is_weak()) {
      weak_kind = std::max(weak_kind, kind_of(operand.type));
      continue;
    }
    const ScalarType so_far = fixed.value_or(operand.type);
    fixed = promoted(so_far, operand.type);
    if (!fixed) fail_to_promote(operands, is_signed(so_far) ? so_far : operand.type, symbol);
  }
  if (!fixed) return weak_kind == Kind::Float ? ScalarType::F64 : default_type(weak_kind);
  return kind_of(*fixed) >= weak_kind ? *fixed : default_type(weak_kind);
}

Expr adapted(const Value& value, ScalarType type) {
  if (value.is_literal() && is_integer(value.type) && is_integer(type) && !fits(value, type)) fail_to_fit(value, type);
  return converted(computed_type(type), value.expr);
}

Value settled(const Value& value) {
  if (!value.is_weak()) return value;
  const ScalarType type = default_type(kind_of(value.type));
  return {.expr = adapted(value, type), .type = type, .source = value.source};
}

Value explicit_cast(const Value& value, ScalarType type) { return fixed_value(converted(type, value.expr), type); }

Expr to_condition(const Value& value) {
  if (value.is_unknown()) return bool_constant(true);
  if (value.type != ScalarType::Bool) {
    fail(Code::Type, fmt::format("a condition must be bool, but this is {}", type_text(value)), value.source.loc,
         fmt::format("write `{} != 0`", excerpt(value.source.text)));
  }
  return value.expr;
}

Expr to_index(const Value& value, std::string_view role) {
  if (!is_integer(value.type)) {
    fail(Code::Type, fmt::format("{} must be an integer, but this is {}", role, type_text(value)), value.source.loc,
         value.source.text.find('/') != std::string_view::npos ? "`/` gives a float: divide integers with `//`"
                                                               : "write " + cast_text(ScalarType::I64, value));
  }
  return adapted(value, ScalarType::I64);
}

std::string cast_text(ScalarType type, const Value& value) {
  return fmt::format("`{}({})`", name_of(type), excerpt(value.source.text));
}

std::string type_text(const Value& value) {
  if (!value.is_weak() || value.type == ScalarType::Bool) return std::string(name_of(value.type));
  return is_float(value.type) ? "a float" : "an integer";
}

}  // namespace tw::lang
