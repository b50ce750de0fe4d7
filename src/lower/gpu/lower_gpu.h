#pragma once

#include <vector>

#include "lower/gpu/gpu_program.h"
#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// Scheduled Tile IR as launches. `passing` has one entry for each of the program's arguments. Too many threads in a
/// block fail with `resources`; whether the shared memory fits is for the caller to check.
GpuProgram lower_for_gpu(const TileProgram& program, const std::vector<GpuArgument>& passing,
                         const GpuDescription& gpu);

}  // namespace tw
