#pragma once

#include <string>
#include <vector>

#include "compile/passes.h"
#include "target/gpu_plan.h"

namespace tw {

/// These take a specialised program and a CUDA target, and may recurse deeply. `passing` has an entry for each
/// parameter, then for each result.
GpuCode compile_for_gpu(const Program& program, const std::vector<GpuArgument>& passing, const CompileOptions& options);
std::string emit_for_gpu(const Program& program, const std::vector<GpuArgument>& passing, const CompileOptions& options,
                         Stage stage);
FitReport report_gpu_fit(const Program& program, const std::vector<GpuArgument>& passing,
                         const CompileOptions& options);

}  // namespace tw
