#pragma once

#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// A rough time for a scheduled block, from its launches, the steps that a thread takes one after another, and the
/// sectors that it moves. It is good for telling apart schedules that differ severalfold, and for nothing finer.
double estimate_nanoseconds(const TileBlock& block, const GpuDescription& gpu);

}  // namespace tw
