#pragma once

#include <string>
#include <vector>

#include "compile/gpu_passes.h"

namespace tw {

/// As those for a GPU, with an OpenCL target. A CPU device gets the CPU's recipes, unless a tile or a schedule asks for
/// work-groups of many threads.
GpuCode compile_for_opencl(const Program& program, const std::vector<GpuArgument>& passing,
                           const CompileOptions& options);
std::string emit_for_opencl(const Program& program, const std::vector<GpuArgument>& passing,
                            const CompileOptions& options, Stage stage);
FitReport report_opencl_fit(const Program& program, const std::vector<GpuArgument>& passing,
                            const CompileOptions& options);

/// The target as the schedule's steps see it: for such a CPU device a CPU, and for any other itself.
Target scheduled_target(const CompileOptions& options);

}  // namespace tw
