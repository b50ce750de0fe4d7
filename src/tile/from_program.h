#pragma once

#include "program/program.h"
#include "tile/tile_ir.h"

namespace tw {

/// A specialised program as Tile IR, statement for statement. A definition becomes one operation. So does a rectangular
/// loop nest around one update, with the kind of each axis found from its subscripts. Other loops stay loops.
TileProgram to_tile_program(const Program& program);

}  // namespace tw
