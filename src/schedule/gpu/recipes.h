#pragma once

#include <string>
#include <vector>

#include "schedule/recipes/scheduler.h"
#include "tile/alignment.h"
#include "tile/gpu_tile.h"

namespace tw {

struct GpuRecipeOptions {
  Alignments alignments;
  TileRequest tile;
  RecipeHoles holes;
  /// Raised when the device's compiler has spilled: each step up asks for about half the registers.
  int caution = 0;

  // What an OpenCL device may turn out to have no room for, or lack.
  int most_threads = 1024;  // of a block, unless the tile says
  bool fuses_online = true;
  bool stages_data = true;  // if not, shared memory holds little but the parts of reductions
  bool has_wide_atomics = true;
};

/// Schedules a fused program for a GPU, and gives the steps that the recipes applied.
Schedule schedule_for_gpu(TileProgram& program, const Target& target, const GpuRecipeOptions& options);

/// Whether `schedule_gpu_contraction` takes this operation, which no step has touched and no parallel loop is around.
bool suits_gpu_contraction(const TileOp& op, const GpuRecipeOptions& options);
/// Makes a launch of it. Gives the operations that it has added outside that launch, which are yet to be scheduled.
Names schedule_gpu_contraction(Scheduler& scheduler, const std::string& op_name, const GpuRecipeOptions& options);

}  // namespace tw
