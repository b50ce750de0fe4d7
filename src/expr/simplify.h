#pragma once

#include "expr/expr.h"
#include "expr/traverse.h"

namespace tw {

/// An expression with the same value, to the bit, wherever its variables are within their ranges. Constants are folded,
/// and index arithmetic takes one canonical form, in which a division and a remainder that undo each other are gone.
Expr simplify(const Expr& expr);

inline Expr substitute_and_simplify(const Expr& expr, const ExprMap<Expr>& replacements) {
  return simplify(substitute(expr, replacements));
}

}  // namespace tw
