#pragma once

#include "tile/tile_ir.h"

namespace tw {

/// Fails with `internal` unless every variable and buffer is in scope where it is used, and all types agree.
void verify(const TileProgram& program);

}  // namespace tw
