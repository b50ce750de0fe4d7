#pragma once

#include <string>
#include <vector>

#include "compile/gpu_passes.h"

namespace tw {

/// As the functions of gpu_passes.h, for an OpenCL target. If its device is present, the code is built there, and made
/// to fit the built functions' own limits.
GpuCode compile_for_opencl_gpu(const Program& program, const std::vector<GpuArgument>& passing,
                               const CompileOptions& options);
std::string emit_for_opencl_gpu(const Program& program, const std::vector<GpuArgument>& passing,
                                const CompileOptions& options, Stage stage);
FitReport report_opencl_gpu_fit(const Program& program, const std::vector<GpuArgument>& passing,
                                const CompileOptions& options);

}  // namespace tw
