#pragma once

#include <vector>

#include "lower/gpu/gpu_program.h"
#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// Tile IR with a CPU's schedule as launches for an OpenCL device that is a CPU, on `threads` of its cores. Each
/// work-group is one work-item, whose Lane IR is as `fit_to_device` gives it. Apply `keep_paying_launches` first.
GpuProgram lower_for_cpu_device(const TileProgram& program, const std::vector<GpuArgument>& passing,
                                const Target& target, int threads);

}  // namespace tw
