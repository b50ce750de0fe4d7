#include "compile/any_target.h"

#include "compile/ascend_passes.h"
#include "compile/common_passes.h"
#include "compile/opencl_passes.h"
#include "runtime/stored_code.h"

namespace tw {

std::string compile_for_target(const Program& program, const std::vector<GpuArgument>& passing,
                               const CompileOptions& options) {
  if (options.target.kind == TargetKind::Ascend) return to_bytes(compile_for_ascend(program, options));
  if (options.target.kind == TargetKind::OpenCl) return to_bytes(compile_for_opencl(program, passing, options));
  return options.target.kind == TargetKind::Cuda ? to_bytes(compile_for_gpu(program, passing, options))
                                                 : to_bytes(compile_for_cpu(program, options));
}

std::string emit_for_target(const Program& program, const std::vector<GpuArgument>& passing,
                            const CompileOptions& options, Stage stage) {
  if (options.target.kind == TargetKind::Ascend) return emit_for_ascend(program, options, stage);
  if (options.target.kind == TargetKind::OpenCl) return emit_for_opencl(program, passing, options, stage);
  return options.target.kind == TargetKind::Cuda ? emit_for_gpu(program, passing, options, stage)
                                                 : emit(program, options, stage);
}

FitReport report_target_fit(const Program& program, const std::vector<GpuArgument>& passing,
                            const CompileOptions& options) {
  if (options.target.kind == TargetKind::Ascend) return report_ascend_fit(program, options);
  if (options.target.kind == TargetKind::OpenCl) return report_opencl_fit(program, passing, options);
  return options.target.kind == TargetKind::Cuda ? report_gpu_fit(program, passing, options)
                                                 : report_fit(program, options);
}

ScheduleTemplate read_template(const Program& program, const CompileOptions& options) {
  ensure(options.schedule.has_value(), "there is no schedule to be a template");
  const SourceFile& schedule = *options.schedule;
  const Target target = scheduled_target(options);
  const TileProgram tiles = fuse(program, schedule, target.kind);
  return with_source(schedule, [&] { return ScheduleTemplate(parse_schedule(schedule.text), tiles, target); });
}

}  // namespace tw
