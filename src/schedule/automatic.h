#pragma once

#include "schedule/recipes/leeway.h"
#include "schedule/step.h"
#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// Schedules a fused program by the recipes, and gives the steps that they applied: replaying those gives the same.
Schedule schedule_automatically(TileProgram& program, const Target& target, int threads, RecipeHoles holes);

}  // namespace tw
