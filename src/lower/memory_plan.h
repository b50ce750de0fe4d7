#pragma once

#include "lower/lane_ir.h"
#include "tile/tile_ir.h"

namespace tw {

/// Places every buffer. Those inside a parallel loop are each thread's own, and those whose lives do not overlap share.
MemoryPlan plan_memory(const TileProgram& program);

}  // namespace tw
