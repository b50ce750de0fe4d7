#pragma once

#include <optional>
#include <vector>

#include "expr/expr.h"

namespace tw {

/// An `i64` expression as a sum of multiples of atoms, the parts that are not themselves sums or multiples. It wraps
/// exactly as the expression does.
struct LinearForm {
  struct Term {
    Expr atom;
    int64_t coefficient = 0;  // never 0
  };
  std::vector<Term> terms;  // those of older variables first
  int64_t constant = 0;

  void add(const Expr& expr, int64_t factor = 1);
  void add(const LinearForm& other, int64_t factor = 1);
  [[nodiscard]] int64_t coefficient_of(const Expr& atom) const;
};

LinearForm linear_form(const Expr& expr);
Expr to_expr(const LinearForm& form);

/// How much `expr` grows when `var` grows by 1, if that is a constant.
std::optional<int64_t> stride_in(const Expr& expr, const Var& var);

}  // namespace tw
