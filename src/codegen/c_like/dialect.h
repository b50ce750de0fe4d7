#pragma once

#include <string>
#include <string_view>

#include "codegen/c_like/code.h"
#include "expr/op.h"

namespace tw::c_like {

/// What differs between the expressions of one C-like language and another's. In all of them, the element types have
/// the kernel language's names.
class Dialect {
 public:
  Dialect() = default;
  virtual ~Dialect() = default;
  Dialect(const Dialect&) = delete;
  Dialect& operator=(const Dialect&) = delete;
  Dialect(Dialect&&) = delete;
  Dialect& operator=(Dialect&&) = delete;

  /// C's own conversion.
  [[nodiscard]] virtual Code convert(ScalarType type, const Code& value) const = 0;
  /// The language's cast, where either type is a float.
  [[nodiscard]] virtual Code cast(ScalarType type, const Code& value) const = 0;
  [[nodiscard]] virtual Code bitcast(ScalarType type, const Code& value) const = 0;
  [[nodiscard]] virtual Code infinity(ScalarType type) const = 0;
  /// The function that has an operation's meaning for all operands of a type.
  [[nodiscard]] virtual std::string function(Op op, ScalarType type) const = 0;
  /// Whether `/` of two floats is rounded as IEEE 754 says. If not, `function` has one for `Div`.
  [[nodiscard]] virtual bool has_exact_quotient(ScalarType /*type*/) const { return true; }
  /// The suffix of a signed 64-bit literal.
  [[nodiscard]] virtual std::string_view long_suffix() const = 0;
  /// Whether a variable must not have this name.
  [[nodiscard]] virtual bool reserves(std::string_view name) const = 0;
  /// Whether an index is computed in 32 bits where its range allows. A CPU would only have to widen it again.
  [[nodiscard]] virtual bool narrows_indices() const { return true; }
  [[nodiscard]] virtual std::string type_name(ScalarType type, int /*lanes*/) const {
    return std::string(name_of(type));
  }
};

}  // namespace tw::c_like
