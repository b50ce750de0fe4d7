#pragma once

#include "compile/passes.h"

namespace tw {

/// These take a specialised program and an Ascend target. The code's image is its source.
GpuCode compile_for_ascend(const Program& program, const CompileOptions& options);
std::string emit_for_ascend(const Program& program, const CompileOptions& options, Stage stage);
FitReport report_ascend_fit(const Program& program, const CompileOptions& options);

}  // namespace tw
