#include "tune/display.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "records/record.h"
#include "support/phrases.h"

namespace tw {
namespace {

constexpr const char* kClearLine = "\r\x1b[K";

std::string list_failures(const std::map<std::string, int64_t>& failures) {
  std::string text;
  for (const auto& [code, count] : failures) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", count, code);
  return text;
}

std::string status_of(const Progress& progress) {
  if (progress.default_seconds == 0) return "measuring the default";
  return fmt::format("{}, best {} ({:.2f}x){}{}", counted(progress.trials, "trial"), duration(progress.best_seconds),
                     progress.default_seconds / progress.best_seconds,
                     progress.failures.empty() ? "" : ", failed: ", list_failures(progress.failures));
}

std::string count_trials(const TuneReport& report) {
  std::string text = fmt::format("{} in {}", report.trials.size(), duration(report.seconds));
  if (const int64_t cut = std::ranges::count(report.trials, kCutShort, &Trial::outcome))
    text += fmt::format(", {} cut short as too slow", cut);
  if (report.pruned > 0) text += fmt::format("; {} more did not fit", report.pruned);
  if (report.resumed > 0) text += fmt::format("; {} from earlier runs", report.resumed);
  return text + (report.was_interrupted ? "; interrupted" : "");
}

}  // namespace

std::string ProgressText::update(const Progress& progress) {
  constexpr int kBarColumns = 20;
  const double waited = progress.elapsed - shown_at_;
  const bool has_improved = progress.best_seconds != shown_best_;
  if (waited < (columns_ > 0 ? 0.1 : has_improved ? 1 : 10) || (columns_ == 0 && progress.default_seconds == 0))
    return "";
  shown_at_ = progress.elapsed;
  shown_best_ = progress.best_seconds;
  const std::string line = fmt::format("{:.0f} s: {}", progress.elapsed, status_of(progress));
  if (columns_ == 0) return line + '\n';
  const std::string bar =
      fmt::format("[{:-<{}}] ", std::string(static_cast<size_t>(progress.share_done * kBarColumns), '#'), kBarColumns);
  // A line that wraps could not be drawn over.
  return kClearLine + (bar + line).substr(0, static_cast<size_t>(columns_ - 1));
}

std::string ProgressText::finish() const { return columns_ > 0 ? kClearLine : ""; }

std::string describe(const TuneReport& report) {
  std::string text = fmt::format("{} on {}\n  space    {}{}\n  trials   {}\n", report.kernel, report.device,
                                 report.space == INT64_MAX ? "at least " : "", report.space, count_trials(report));
  text += fmt::format("  failed   {}\n", report.failures.empty() ? "none" : list_failures(report.failures));
  // Where nothing else has worked, what was pruned needs its reason too.
  const int64_t worked = std::ranges::count_if(report.trials, [](const Trial& trial) { return trial.seconds > 0; });
  for (const auto& [code, reason] : report.reasons) {
    if (report.failures.contains(code) || worked <= 1) text += fmt::format("           {}: {}\n", code, reason);
  }
  text += fmt::format("  default  {}\n", duration(report.default_seconds));
  if (!report.is_confirmed) {
    text += "  best     not confirmed, as the time or the workers ran out; tune again to finish\n";
  } else if (!report.is_default_best) {
    text += fmt::format("  best     {}, {:.2f}x, with {}\n", duration(report.best_seconds),
                        report.default_seconds / report.best_seconds, to_string(report.choice));
  } else {
    text += fmt::format("  best     the default, as {}\n", worked == 0 && !report.reasons.empty()
                                                               ? "every other choice failed"
                                                               : "nothing was clearly faster");
  }
  if (report.automatic_seconds != report.default_seconds)
    text += fmt::format("  the automatic schedule takes {}\n", duration(report.automatic_seconds));
  if (report.is_estimated) {
    text += "  these times are the simulator's estimates, and no chip has confirmed them\n";
  } else if (report.is_simulated) {
    text += "  these are the simulator's times, which say nothing of a GPU's speed\n";
  }
  if (report.is_recorded) return text + fmt::format("  records  {}\n", report.records);
  return text + fmt::format("  the result could not be saved in {}; give these steps as a schedule:\n{}",
                            report.records, report.schedule);
}

}  // namespace tw
