#pragma once

#include <optional>
#include <span>
#include <string>

#include "expr/expr.h"
#include "lang/syntax.h"

// The language's types: promotion, and the conversions that each place in a kernel makes.
namespace tw::lang {

enum class Typing : uint8_t {
  Fixed,
  Weak,     // made of literals and sizes alone: held in 64 bits, and ready to take another operand's type
  Unknown,  // depends on a type not given yet: it passes every check, and its `expr` means nothing
};

/// An elaborated expression.
struct Value {
  Expr expr;                          // of `computed_type(type)`
  ScalarType type = ScalarType::I64;  // as the language sees it
  Typing typing = Typing::Fixed;
  Span source;
  /// When the value is nothing but an index without a range, its place among the open ones.
  std::optional<size_t> bare_index;

  [[nodiscard]] bool is_weak() const { return typing == Typing::Weak; }
  [[nodiscard]] bool is_unknown() const { return typing == Typing::Unknown; }
  [[nodiscard]] bool is_literal() const { return is_weak() && expr.op() == Op::Const; }
};

constexpr ScalarType computed_type(ScalarType type) { return is_half(type) ? ScalarType::F32 : type; }

Value unknown_value();
Value weak_value(Expr expr);
/// `expr` may be of a half type, and is then widened.
Value fixed_value(const Expr& expr, ScalarType type);
bool any_unknown(std::span<const Value> values);

/// A cast, folded on a constant.
Expr converted(ScalarType type, const Expr& expr);

/// The type that `operands` are promoted to, which is 64 bits wide when all are weak. `symbol` joins them.
ScalarType common_type(std::span<const Value> operands, const Span& symbol);
/// `value` as an operand of `type`: of its computed type, and checked to fit if it is a literal.
Expr adapted(const Value& value, ScalarType type);
/// A value that stands alone: a weak one becomes `i64` or `f32`.
Value settled(const Value& value);
/// `type(value)`.
Value explicit_cast(const Value& value, ScalarType type);

Expr to_condition(const Value& value);
/// An `i64`. `role` is what the value is for, such as "a subscript".
Expr to_index(const Value& value, std::string_view role);

/// "`type(source)`", for a hint.
std::string cast_text(ScalarType type, const Value& value);
/// The value's type in a message, where a weak one is only "an integer" or "a float".
std::string type_text(const Value& value);

}  // namespace tw::lang
