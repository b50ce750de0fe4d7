#pragma once

#include <span>

#include "lower/ascend/core_program.h"
#include "tile/tile_ir.h"

namespace tw::ascend {

/// Runs any statements as they are written, on the scalar unit of one core. That unit reaches only UB, so each tensor
/// gets a cache there.
CoreLaunch lower_scalar_launch(std::span<const TileStatement* const> statements, const AscendDescription& chip);

}  // namespace tw::ascend
