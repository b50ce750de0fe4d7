#pragma once

#include <string>
#include <vector>

#include "compile/gpu_passes.h"

namespace tw {

/// As the functions of gpu_passes.h, for an OpenCL device that is a CPU: with a CPU's schedule and its vectors, in
/// work-groups of one work-item.
GpuCode compile_for_opencl_cpu(const Program& program, const std::vector<GpuArgument>& passing,
                               const CompileOptions& options);
std::string emit_for_opencl_cpu(const Program& program, const std::vector<GpuArgument>& passing,
                                const CompileOptions& options, Stage stage);
FitReport report_opencl_cpu_fit(const Program& program, const std::vector<GpuArgument>& passing,
                                const CompileOptions& options);

}  // namespace tw
