#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/run.h"
#include "compile/kernel.h"
#include "schedule/template.h"

namespace tw {

/// What a command has to say, in both of its forms. Each ends with a newline.
struct Report {
  std::string text;
  std::string json;
};

Report report_run(const RunReport& run);
Report report_check(const Kernel& kernel, const FitReport& fit, const std::optional<ScheduleTemplate>& schedule);
Report report_devices(const std::vector<Target>& devices);
Report report_error(const Diagnostic& diagnostic);
/// Text that stands under `key` in the JSON form.
Report report_text(const std::string& key, std::string text);
Report report_version();

}  // namespace tw
