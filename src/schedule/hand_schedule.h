#pragma once

#include <string>
#include <unordered_set>

#include "schedule/step.h"
#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// Applies a user's steps, then makes the loops and the copies that waited for the last of them.
void apply_schedule(TileProgram& program, const Schedule& steps, const Target& target);

/// The words of a schedule that stand where an operation or a tensor does, but for the names that it makes itself.
std::unordered_set<std::string> names_used_by(const Schedule& steps);

}  // namespace tw
