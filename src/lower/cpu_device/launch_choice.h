#pragma once

#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// Leaves a loop parallel only where a host can launch it, and where the time that `threads` save is more than the
/// launches take, those of the serial work around it included. Each other parallel loop becomes a serial one, with a
/// remark.
void keep_paying_launches(TileProgram& program, const CpuDescription& cpu, int threads);

}  // namespace tw
