#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/scalar_type.h"

namespace tw::c_like {

/// How tightly the outermost operator of an expression binds, loosest first.
enum class Binding : uint8_t { Choice, Or, And, Bits, Comparison, Shift, Sum, Product, Prefix, Primary };

/// The text of an expression.
struct Code {
  std::string text;
  ScalarType type = ScalarType::I32;  // exactly the text's, so `i32` for an index that is computed in 32 bits
  int lanes = 1;                      // a vector of `bool` is a mask, and has the type of a signed integer
  Binding binding = Binding::Primary;
  bool reads = false;                       // memory or a register, so that it cannot move across a write
  std::optional<int64_t> integer;           // of an integer literal
  size_t left_length = 0;                   // of the text before a binary operator, if that is the outermost
  std::shared_ptr<const Code> unconverted;  // the operand, if this only wraps an integer into another type
};

Code prefix(std::string_view symbol, const Code& operand);
Code infix(const Code& left, std::string_view symbol, const Code& right, Binding binding, ScalarType type);
Code conditional(const Code& condition, const Code& if_true, const Code& if_false);
Code invoke(std::string_view function, const std::vector<Code>& arguments, ScalarType type);

/// The statement that sets `target`, with `+=` or the like where that means the same.
std::string assignment(const Code& target, const Code& value);

std::string joined(const std::vector<std::string>& parts, std::string_view separator = ", ");
/// `head`, the items with commas between them, and `tail`, on as many lines as a reader needs.
std::string wrapped(std::string head, const std::vector<std::string>& items, std::string_view tail, size_t indent);

}  // namespace tw::c_like
