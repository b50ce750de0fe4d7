#pragma once

#include <optional>
#include <vector>

#include "gradient/steps.h"

namespace tw::gradient {

/// A number times some expressions of sizes.
struct Stride {
  int64_t number = 1;
  std::vector<Expr> factors;

  [[nodiscard]] bool is(int64_t value) const { return number == value && factors.empty(); }
};

Stride stride_of(const Expr& product);
Expr to_expr(const Stride& stride);
/// `stride / divisor`, where that is plainly exact.
std::optional<Stride> exact_quotient(Stride stride, const Stride& divisor);

/// A sum of multiples of indices, and a rest that uses none. Unlike a `LinearForm`'s, the multiples may be sizes.
struct AffineForm {
  struct Term {
    Var index;
    Stride stride;
  };
  std::vector<Term> terms;
  Expr rest;
};

/// In the indices of `nest`. The strides may not use those of `others` either.
std::optional<AffineForm> affine_form(const Expr& expr, const Nest& nest, const Nest& others);

}  // namespace tw::gradient
