#include "compile/passes.h"

#include "codegen/cpu/generate.h"
#include "compile/common_passes.h"
#include "compile/fit_report.h"
#include "lower/lower.h"
#include "lower/memory_plan.h"
#include "tile/print.h"

namespace tw {
namespace {

ScratchSizes scratch_of(const MemoryPlan& plan) {
  return {.shared_bytes = plan.shared_bytes, .thread_bytes = plan.thread_bytes};
}

}  // namespace

CpuCode compile_for_cpu(const Program& program, const CompileOptions& options) {
  const LaneProgram lanes = lower(schedule_for_cpu(program, options).tiles, options.target.cpu);
  return {.object = generate_cpu(lanes, options.target.cpu, CpuOutput::Object), .scratch = scratch_of(lanes.memory)};
}

std::string emit(const Program& program, const CompileOptions& options, Stage stage) {
  const ScheduledTiles scheduled = schedule_for_cpu(program, options);
  if (stage == Stage::Schedule) return to_string(scheduled.schedule);
  if (stage == Stage::Loops) return to_string(scheduled.tiles);
  return generate_cpu(lower(scheduled.tiles, options.target.cpu), options.target.cpu,
                      stage == Stage::Source ? CpuOutput::LlvmIr : CpuOutput::Assembly);
}

FitReport report_fit(const Program& program, const CompileOptions& options) {
  const TileProgram tiles = schedule_for_cpu(program, options).tiles;
  return {.launches = describe_launches(tiles, options.threads),
          .scratch = scratch_of(plan_memory(tiles)),
          .advice = advise(program, tiles, options.target.cpu)};
}

}  // namespace tw
