#pragma once

#include "lower/lane_builder.h"
#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// Emits the loops over an operation's register tiles, and the tiles.
void lower_op(const TileOp& op, const CpuDescription& cpu, LaneBuilder& builder);

}  // namespace tw
