#pragma once

#include "schedule/step.h"
#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// Checks a step and transforms the program by it. A refusal is a `schedule` error at the step.
void apply(TileProgram& program, const Step& step, const Target& target);

/// Whether the step's verb is one that CPUs lack.
bool is_for_gpus_alone(const Step& step);

}  // namespace tw
