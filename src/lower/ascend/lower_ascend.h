#pragma once

#include "lower/ascend/tile_steps.h"
#include "tile/tile_ir.h"

namespace tw::ascend {

/// Gives each statement to the cube unit if that can take it, else to the vector unit with the neighbours that share
/// its tiles, and else to the scalar unit. Fails with `unsupported`, `resources` or `schedule`.
CoreProgram lower_ascend(const TileProgram& program, const AscendDescription& chip, TileChooser& chooser);

/// A chip that turns NaN into 0 has no use for the second computation of a sum that comes out NaN.
void drop_recomputations(TileBlock& block);

}  // namespace tw::ascend
