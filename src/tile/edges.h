#pragma once

#include <optional>
#include <vector>

#include "expr/expr.h"

namespace tw {

/// What a subscript is away from the edges of its tensor, which is wherever no slack is negative.
struct Unwrapped {
  Expr value;
  std::vector<Expr> slacks;
};

/// For a remainder, or a choice between indices, that seldom wraps: `(i + 1) % N`, `i - 1 if i > 0 else N - 1`.
std::optional<Unwrapped> unwrapped(const Expr& subscript);

/// A subscript without the clamps and the wraps that seldom act.
Expr without_edges(const Expr& subscript);

}  // namespace tw
