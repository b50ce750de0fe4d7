#pragma once

#include "expr/expr.h"

namespace tw {

/// Every value of an integer type or of `bool`. It says nothing for `u64`, whose upper half an Interval cannot hold.
Interval range_of(ScalarType type);

/// Bounds on a node from the bounds on its operands. Where the operation may wrap, they are the whole type's.
Interval infer_range(const ExprNode& node);

/// The range of an index that runs over [begin, end). An empty loop gives one value, as its body never runs.
Interval index_range(const Expr& begin, const Expr& end);

}  // namespace tw
