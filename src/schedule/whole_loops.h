#pragma once

#include <string>

#include "tile/tile_ir.h"

namespace tw {

// Steps on a loop whose body is more than one operation, with its `var`s and branches.

/// Runs `lanes` turns of a loop in step. False, with nothing changed, if analysis/lane_plan.h finds no way.
bool vectorize_loop(TileProgram& program, const std::string& loop_name, int64_t lanes);

/// Adds a loop `name`, each turn of which does `size` turns of a level and accumulates in copies of their totals. The
/// copies are combined afterwards, so the new loop's turns may run at once.
void factor_loop(TileProgram& program, const std::string& level, int64_t size, const std::string& name);

}  // namespace tw
