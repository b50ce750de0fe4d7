#pragma once

#include <optional>
#include <span>
#include <vector>

#include "expr/expr.h"

namespace tw {

/// An index that runs over [begin, end).
struct IndexRange {
  Var index;
  Expr begin;
  Expr end;
};

enum class BoundSide : uint8_t { Lower, Upper };

/// Whether the host could work `expr` out from the indices, far from where an `i64` wraps.
bool is_plain_index(const Expr& expr);

/// An inclusive bound on `expr` while the indices, outermost first, run over their ranges. It uses none of them, and no
/// data. Nothing if there is no such bound.
Expr bound_over(Expr expr, std::span<const IndexRange> ranges, BoundSide side);

/// Expressions that are all at least 0 just where the index is in its range: one for each part of a `min` or a `max`.
std::vector<Expr> slacks_of(const IndexRange& range);

/// Narrows a range to the values at which `slack` is at least 0. False if those may not be one stretch.
bool narrow_range(IndexRange& range, const Expr& slack);

}  // namespace tw
