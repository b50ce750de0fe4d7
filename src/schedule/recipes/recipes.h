#pragma once

#include <string>

#include "schedule/recipes/scheduler.h"

namespace tw {

// A recipe looks at the structure of operations and at the processor, and writes steps. None knows a kernel by name.

/// Runs each maximum, with the scores before it and the sums that it weights, in one pass over a block of rows. Gives
/// the operations that need no other recipe.
Names schedule_online_groups(Scheduler& scheduler);

/// Loops whose turns are scalar programs, with `var`s and branches, and share nothing or only totals: gives the turns
/// to the threads, and the loops that gain by it lanes.
void schedule_scalar_loops(Scheduler& scheduler);

/// Whether all the turns of a loop touch the same elements, as the steps of a simulation do.
bool only_repeats(const TileStatement& statement);

/// Gives affine loop nests a `polyhedral` step, and their independent tiles to the threads. The other recipes shape the
/// operations that it makes, but for those whose names it gives.
Names schedule_loop_nests(Scheduler& scheduler);

/// A map in a tile of a loop nest: a stencil, a step of several recurrences, or an edge. False, with nothing done, for
/// any other operation.
bool schedule_tile_map(Scheduler& scheduler, const std::string& name);

/// Computes large intermediates that are read through windows a tile at a time, each with its halo.
void schedule_stencil_chains(Scheduler& scheduler);

/// Runs neighbouring operations that pass data along common axes in one loop, a cache's worth at a time.
void schedule_chains(Scheduler& scheduler);

/// Chooses one of the recipes below.
void schedule_op(Scheduler& scheduler, const std::string& name);

/// Elementwise work, copies, transposes, gathers and scatters.
void schedule_map(Scheduler& scheduler, const std::string& name);

/// A reduction with its lanes along a reduced axis, `along`: row sums, dot products, matrix times vector.
void schedule_row_reduction(Scheduler& scheduler, const std::string& name, const std::string& along);

/// A reduction with its lanes along a parallel axis: column sums, vector times matrix, pooling, depthwise convolution.
void schedule_column_reduction(Scheduler& scheduler, const std::string& name, const std::string& across);

/// Blocks for the caches, packs the operands, and keeps a tile of outer products in registers.
void schedule_contraction(Scheduler& scheduler, const std::string& name);

}  // namespace tw
