#pragma once

#include "tile/tile_ir.h"

namespace tw {

/// Whether the work of a parallel loop is worth a launch, in terms of the loops around it. It is true but for loops
/// whose extents vary, in the turns where those are small.
Expr pays_for_launch(const TileStatement& loop);

}  // namespace tw
