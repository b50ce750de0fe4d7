#include "compile/passes.h"

#include "codegen/cpu/generate.h"
#include "compile/common_passes.h"
#include "compile/fit_report.h"
#include "lower/lower.h"
#include "lower/memory_plan.h"
#include "schedule/automatic.h"
#include "tile/print.h"
#include "tile/verify.h"

namespace tw {
namespace {

struct Scheduled {
  TileProgram tiles;
  Schedule schedule;
};

Scheduled schedule(const Program& program, const CompileOptions& options) {
  Scheduled result{.tiles = fuse(program, options.schedule, options.target.kind)};
  result.schedule = options.schedule ? replay(*options.schedule, result.tiles, options.target)
                                     : schedule_automatically(result.tiles, options.target, options.threads);
  verify(result.tiles);
  return result;
}

ScratchSizes scratch_of(const MemoryPlan& plan) {
  return {.shared_bytes = plan.shared_bytes, .thread_bytes = plan.thread_bytes};
}

}  // namespace

CpuCode compile_for_cpu(const Program& program, const CompileOptions& options) {
  const LaneProgram lanes = lower(schedule(program, options).tiles, options.target.cpu);
  return {.object = generate_cpu(lanes, options.target.cpu, CpuOutput::Object), .scratch = scratch_of(lanes.memory)};
}

std::string emit(const Program& program, const CompileOptions& options, Stage stage) {
  const Scheduled scheduled = schedule(program, options);
  if (stage == Stage::Schedule) return to_string(scheduled.schedule);
  if (stage == Stage::Loops) return to_string(scheduled.tiles);
  return generate_cpu(lower(scheduled.tiles, options.target.cpu), options.target.cpu,
                      stage == Stage::Source ? CpuOutput::LlvmIr : CpuOutput::Assembly);
}

FitReport report_fit(const Program& program, const CompileOptions& options) {
  const TileProgram tiles = schedule(program, options).tiles;
  return {.launches = describe_launches(tiles, options.threads),
          .scratch = scratch_of(plan_memory(tiles)),
          .advice = advise(program, tiles, options.target.cpu)};
}

}  // namespace tw
