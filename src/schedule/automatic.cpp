#include "schedule/automatic.h"

#include "schedule/recipes/recipes.h"

namespace tw {

Schedule schedule_automatically(TileProgram& program, const Target& target, int threads) {
  std::vector<std::string> ops;
  for (const TileStatement& statement : program.body.statements) {
    for_each_op(statement, [&](const TileOp& op) {
      if (point_count(op) > 1) ops.push_back(op.name);
    });
  }
  Scheduler scheduler(program, target, threads);
  schedule_chains(scheduler);
  for (const std::string& name : ops) schedule_op(scheduler, name);
  return scheduler.take_steps();
}

}  // namespace tw
