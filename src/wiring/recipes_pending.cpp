#include "schedule/gpu/recipes.h"

namespace tw {

// Stands in until the other recipes exist. Delete this file then.
[[gnu::weak]] Schedule schedule_for_gpu(TileProgram& program, const Target& target, const GpuRecipeOptions& options) {
  Names ops;
  for (const TileStatement& statement : program.body.statements) {
    for_each_op(statement, [&](const TileOp& op) { ops.push_back(op.name); });
  }
  Scheduler scheduler(program, target, 1);
  for (const std::string& name : ops) {
    if (suits_gpu_contraction(scheduler.op(name), options)) schedule_gpu_contraction(scheduler, name, options);
  }
  return scheduler.take_steps();
}

}  // namespace tw
