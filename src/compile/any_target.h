#pragma once

#include <string>
#include <vector>

#include "compile/passes.h"
#include "schedule/template.h"

namespace tw {

// The passes of whichever kind of target the options name, but for the interpreter.

/// In the form of runtime/stored_code.h.
std::string compile_for_target(const Program& program, const std::vector<GpuArgument>& passing,
                               const CompileOptions& options);
std::string emit_for_target(const Program& program, const std::vector<GpuArgument>& passing,
                            const CompileOptions& options, Stage stage);
FitReport report_target_fit(const Program& program, const std::vector<GpuArgument>& passing,
                            const CompileOptions& options);
/// The holes and the steps of the schedule in the options, which must have one.
ScheduleTemplate read_template(const Program& program, const CompileOptions& options);

}  // namespace tw
