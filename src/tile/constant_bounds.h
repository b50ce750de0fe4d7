#pragma once

#include <span>

#include "tile/tile_ir.h"

namespace tw {

// Reductions whose bounds move with an index, as ones of a fixed length. Terms outside the old bounds are guarded.

/// Each reduction in `expr` that is a window of one width, perhaps cut off at the ends of a tensor.
Expr with_fixed_windows(const Expr& expr);

/// Over all that its bounds ever reach; nothing if they depend on data.
/// Where sizes are open, a range would say too little, and the hull follows from the axes of its operation.
Expr over_its_hull(const Expr& reduction, std::span<const Axis> open_axes = {});

}  // namespace tw
