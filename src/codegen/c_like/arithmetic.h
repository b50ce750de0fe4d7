#pragma once

#include <vector>

#include "codegen/c_like/dialect.h"
#include "expr/traverse.h"

namespace tw::c_like {

/// Of the operator that C has for a binary operation.
Binding binding_of(Op op);

/// Spells operations with the language's meaning and no undefined behaviour: by C's operator where the operands' ranges
/// make that the same, and else by a function of the dialect.
class Arithmetic {
 public:
  explicit Arithmetic(const Dialect& dialect) : dialect_(dialect) {}

  /// The type in which a value is computed and kept: its own, but `i32` for an `i64` where its range and the dialect
  /// allow that, and for a mask.
  [[nodiscard]] ScalarType held_type(const Expr& expr) const;
  [[nodiscard]] Code literal(ScalarType type, Scalar value) const;
  /// An integer wrapped into another integer type, or any value that has the type already.
  [[nodiscard]] Code as(ScalarType type, const Code& value) const;
  /// A node from `Cast` to `DotPairs`, given its operands. They and the result have their held types.
  [[nodiscard]] Code apply(const Expr& node, const std::vector<Code>& operands) const;
  /// A small tree of such nodes as one expression, given its variables.
  [[nodiscard]] Code inline_code(const Expr& expr, const ExprMap<Code>& leaves) const;

 private:
  /// The type of the operands as C's operator gets them.
  [[nodiscard]] ScalarType working_type(const Expr& node) const;
  [[nodiscard]] Code real_literal(ScalarType type, Scalar value) const;
  [[nodiscard]] Code any_operation(const Expr& node, const std::vector<Code>& operands) const;
  [[nodiscard]] Code by_function(Op op, ScalarType type, std::vector<Code> operands) const;
  [[nodiscard]] Code by_operator(Op op, ScalarType type, const Code& left, const Code& right) const;
  [[nodiscard]] Code choice(const Expr& node, const std::vector<Code>& operands) const;
  [[nodiscard]] Code real_operation(Op op, const std::vector<Code>& operands) const;
  [[nodiscard]] Code integer_operation(const Expr& node, const std::vector<Code>& operands) const;
  [[nodiscard]] Code division(const Expr& node, ScalarType type, const Code& left, const Code& right) const;
  [[nodiscard]] Code shift(const Expr& node, ScalarType type, const Code& left, const Code& right) const;

  const Dialect& dialect_;
};

}  // namespace tw::c_like
