#pragma once

#include <string>

#include "schedule/arguments.h"
#include "schedule/polyhedral/options.h"
#include "tile/tile_ir.h"

namespace tw::polyhedral {

/// Whether the step takes a statement.
bool is_affine(const TileStatement& statement);

void apply_step(TileProgram& program, StepArguments& arguments);

}  // namespace tw::polyhedral
