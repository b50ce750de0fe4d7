#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "expr/op.h"

// The words and operators that the language itself defines.
namespace tw::lang {

/// Loosest first.
enum class Precedence : uint8_t { Or, And, Not, Comparison, BitOr, BitXor, BitAnd, Shift, Sum, Product, Sign, Power };

struct BinaryOperator {
  std::string_view symbol;
  Precedence precedence;
  Op op;
  bool swaps_operands = false;
};

struct BuiltinFunction {
  enum class Kind : uint8_t { Real, Rounding, Test, Abs, Extreme, Clamp };
  std::string_view name;
  Kind kind;
  Op op;
  size_t arity;  // the least, for an `Extreme`
};

const BinaryOperator* find_binary_operator(std::string_view symbol);
std::span<const BuiltinFunction> builtin_functions();
const BuiltinFunction* find_builtin_function(std::string_view name);
std::optional<ReduceKind> find_reduction(std::string_view name);
bool is_keyword(std::string_view word);
/// A keyword, a type or a reduction.
bool is_reserved(std::string_view word);

}  // namespace tw::lang
