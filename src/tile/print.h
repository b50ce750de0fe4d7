#pragma once

#include <string>

#include "tile/tile_ir.h"

namespace tw {

/// Tile IR as `emit --stage loops` shows it.
std::string to_string(const TileProgram& program);

}  // namespace tw
