#include "compile/opencl_passes.h"

#include <fmt/core.h>

#include <algorithm>

#include "compile/common_passes.h"
#include "compile/opencl_cpu_passes.h"
#include "compile/opencl_fit.h"
#include "compile/opencl_gpu_passes.h"
#include "compile/specialization.h"
#include "expr/buffer_bytes.h"
#include "runtime/memory.h"
#include "schedule/apply.h"
#include "support/integer.h"
#include "target/opencl_description.h"

namespace tw {
namespace {

bool is_scheduled_as_cpu(const CompileOptions& options) {
  const Target& target = options.target;
  if (target.kind != TargetKind::OpenCl || target.opencl->type != OpenClType::Cpu || options.tile) return false;
  if (!options.schedule) return true;
  const Schedule steps = read_steps(*options.schedule);
  return std::ranges::none_of(steps, is_for_gpus_alone);
}

void require_device_memory(const Program& program, int64_t scratch_bytes, const Target& target) {
  const OpenClDescription& device = *target.opencl;
  const auto require = [&](int64_t bytes, int64_t limit, std::string_view what, std::string_view place) {
    if (bytes <= limit) return;
    fail(Code::Resources,
         fmt::format("{} {}, and {} '{}' holds {}", what, describe_bytes(bytes), place, target.spelling,
                     describe_bytes(limit)),
         {}, "use smaller sizes, or work on the data in parts");
  };
  int64_t total = scratch_bytes;
  for (const Buffer& tensor : tensors_of(program)) {
    require(bytes_of(tensor), device.max_buffer_bytes, fmt::format("'{}' takes", tensor->name), "one buffer of");
    total = saturating_add(total, bytes_of(tensor));
  }
  require(scratch_bytes, device.max_buffer_bytes, "the intermediate tensors take", "one buffer of");
  require(total, device.memory_bytes, "the tensors take", "the memory of");
}

}  // namespace

GpuCode compile_for_opencl(const Program& program, const std::vector<GpuArgument>& passing,
                           const CompileOptions& options) {
  require_capabilities(program, options.target);
  GpuCode code =
      (is_scheduled_as_cpu(options) ? compile_for_opencl_cpu : compile_for_opencl_gpu)(program, passing, options);
  require_device_memory(program, code.plan.scratch_bytes, options.target);
  return code;
}

std::string emit_for_opencl(const Program& program, const std::vector<GpuArgument>& passing,
                            const CompileOptions& options, Stage stage) {
  require_capabilities(program, options.target);
  return (is_scheduled_as_cpu(options) ? emit_for_opencl_cpu : emit_for_opencl_gpu)(program, passing, options, stage);
}

FitReport report_opencl_fit(const Program& program, const std::vector<GpuArgument>& passing,
                            const CompileOptions& options) {
  require_capabilities(program, options.target);
  FitReport report =
      (is_scheduled_as_cpu(options) ? report_opencl_cpu_fit : report_opencl_gpu_fit)(program, passing, options);
  require_device_memory(program, report.scratch.shared_bytes, options.target);
  std::ranges::move(advise_on_arithmetic(program, options.target), std::back_inserter(report.advice));
  return report;
}

Target scheduled_target(const CompileOptions& options) {
  Target target = options.target;
  if (is_scheduled_as_cpu(options)) target.kind = TargetKind::Cpu;
  return target;
}

}  // namespace tw
