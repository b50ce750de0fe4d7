#pragma once

#include "expr/expr.h"

namespace tw {

// Reductions whose bounds move with an index, as ones from 0 to a constant. Terms outside the old bounds are guarded.

/// Each reduction in `expr` that is a window of one width, perhaps cut off at the ends of a tensor.
Expr with_fixed_windows(const Expr& expr);

/// Over all that its bounds ever reach; nothing if they depend on data.
Expr over_its_hull(const Expr& reduction);

}  // namespace tw
