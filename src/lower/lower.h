#pragma once

#include "lower/lane_ir.h"
#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// Scheduled Tile IR as Lane IR for a processor.
LaneProgram lower(const TileProgram& program, const CpuDescription& cpu);

}  // namespace tw
