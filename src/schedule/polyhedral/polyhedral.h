#pragma once

#include <string>

#include "schedule/arguments.h"
#include "schedule/polyhedral/options.h"
#include "tile/tile_ir.h"

namespace tw::polyhedral {

/// Schedules the statements from `first` to `last`, which are loops or operations of one block, by their dependences.
/// Past its budget it only marks the loops that are plainly independent, and leaves a remark in the program.
void reschedule(TileProgram& program, const std::string& first, const std::string& last, const Options& options);

/// Whether `reschedule` takes a statement.
bool is_affine(const TileStatement& statement);

void apply_step(TileProgram& program, StepArguments& arguments);

}  // namespace tw::polyhedral
