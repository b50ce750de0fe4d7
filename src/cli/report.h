#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/run.h"
#include "compile/kernel.h"
#include "records/record.h"
#include "schedule/template.h"

namespace tw {

/// What a command has to say, in both of its forms. Each ends with a newline.
struct Report {
  std::string text;
  std::string json;
};

/// The records of one space for one computation on one device.
struct SearchSummary {
  Record best;  // the winner, or without one any of them
  int64_t trials = 0;
  std::map<std::string, int64_t> failures;  // by code
};

Report report_run(const RunReport& run);
Report report_check(const Kernel& kernel, const FitReport& fit, const std::optional<ScheduleTemplate>& schedule);
Report report_tuning(const TuneReport& tuning);
Report report_searches(const std::vector<SearchSummary>& searches, const std::string& path);
/// Exported records.
Report report_lines(std::string lines);
Report report_counts(std::string text, const std::map<std::string, int64_t>& counts);
Report report_devices(const std::vector<Target>& devices);
Report report_error(const Diagnostic& diagnostic);
/// Text that stands under `key` in the JSON form.
Report report_text(const std::string& key, std::string text);
Report report_version();

}  // namespace tw
