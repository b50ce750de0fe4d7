#include "compile/opencl_cpu_passes.h"

#include "codegen/opencl/cpu_source.h"
#include "compile/common_passes.h"
#include "compile/fit_report.h"
#include "compile/opencl_fit.h"
#include "lower/cpu_device/launch_choice.h"
#include "lower/cpu_device/lower_cpu_device.h"
#include "tile/print.h"

namespace tw {
namespace {

ScheduledTiles schedule(const Program& program, CompileOptions options) {
  options.target.kind = TargetKind::Cpu;
  ScheduledTiles scheduled = schedule_for_cpu(program, options);
  keep_paying_launches(scheduled.tiles, options.target.cpu, options.threads);
  return scheduled;
}

}  // namespace

GpuCode compile_for_opencl_cpu(const Program& program, const std::vector<GpuArgument>& passing,
                               const CompileOptions& options) {
  const Target& target = options.target;
  const GpuProgram launches = lower_for_cpu_device(schedule(program, options).tiles, passing, target, options.threads);
  GpuSource source = generate_opencl_for_cpu(launches, *target.opencl);
  return {.image = std::move(source.text), .plan = std::move(source.plan)};
}

std::string emit_for_opencl_cpu(const Program& program, const std::vector<GpuArgument>& passing,
                                const CompileOptions& options, Stage stage) {
  if (stage == Stage::Schedule) return to_string(schedule(program, options).schedule);
  if (stage == Stage::Loops) return to_string(schedule(program, options).tiles);
  const std::string source = compile_for_opencl_cpu(program, passing, options).image;
  return stage == Stage::Source ? source : assemble_opencl(source, options.target);
}

FitReport report_opencl_cpu_fit(const Program& program, const std::vector<GpuArgument>& passing,
                                const CompileOptions& options) {
  const Target& target = options.target;
  const TileProgram tiles = schedule(program, options).tiles;
  const GpuProgram launches = lower_for_cpu_device(tiles, passing, target, options.threads);
  // Only printing tells whether arguments have to be parked in scratch memory.
  FitReport report{.scratch = {.shared_bytes = generate_opencl_for_cpu(launches, *target.opencl).plan.scratch_bytes},
                   .advice = advise(program, tiles, target.cpu)};
  for (const GpuKernel& kernel : launches.kernels) {
    report.launches.push_back({.tensors = kernel.tensors, .tasks = kernel.blocks, .shared_bytes = kernel.shared_bytes});
  }
  return report;
}

}  // namespace tw
