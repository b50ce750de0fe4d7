#include "schedule/automatic.h"

#include <algorithm>

#include "schedule/recipes/recipes.h"
#include "tile/open_extents.h"

namespace tw {

Schedule schedule_automatically(TileProgram& program, const Target& target, int threads, RecipeHoles holes) {
  Scheduler scheduler(program, target, threads, std::move(holes));
  schedule_scalar_loops(scheduler);
  // These two recipes work out boxes of constant sizes.
  const bool has_fixed_sizes = !has_open_sizes(program);
  Names done = has_fixed_sizes ? schedule_loop_nests(scheduler) : Names();
  scheduler.number_operations();
  std::ranges::copy(schedule_online_groups(scheduler), std::back_inserter(done));
  std::ranges::sort(done);
  std::vector<std::string> ops;
  for (const TileStatement& statement : program.body.statements) {
    for_each_op(statement, [&](const TileOp& op) {
      if (point_count(op) > 1 && !std::ranges::binary_search(done, op.name)) ops.push_back(op.name);
    });
  }
  if (has_fixed_sizes) schedule_stencil_chains(scheduler);
  schedule_chains(scheduler);
  for (const std::string& name : ops) schedule_op(scheduler, name);
  return scheduler.take_steps();
}

}  // namespace tw
