#include "model/tuning.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/profile.h"
#include "support/phrases.h"
#include "support/stopwatch.h"

namespace tw::model {
namespace {

constexpr double kUsualBudgetSeconds = 60;
constexpr double kLeastSeconds = 2;

std::vector<KernelTuning> by_share(const Plan& plan, const std::vector<double>& times) {
  const double total = std::accumulate(times.begin(), times.end(), 0.0);
  std::map<const Kernel*, double> seconds;
  for (size_t step = 0; step < times.size(); ++step) seconds[&plan.kernel(step)] += times[step];
  std::vector<KernelTuning> kernels;
  for (const size_t step : plan.distinct_steps()) kernels.push_back({step, seconds[&plan.kernel(step)] / total});
  std::ranges::stable_sort(kernels, std::greater<>(), &KernelTuning::share);
  return kernels;
}

TuneReport tune_step(Plan& plan, std::span<const HostTensor> inputs, size_t wanted, const TuneOptions& options,
                     const Observer& observer) {
  TuneReport report;
  plan.inspect(inputs, [&](size_t step, std::span<std::byte* const> data) {
    if (step != wanted) return;
    report = tune(
        {plan.kernel(step).source(), plan.options(), plan.signature(step), {data.begin(), data.end() - 1}, options},
        observer);
  });
  return report;
}

}  // namespace

std::vector<KernelTuning> tune_plan(Plan& plan, std::span<const HostTensor> inputs, const TuneOptions& options,
                                    const Observer& observer) {
  const Stopwatch time;
  std::vector<KernelTuning> kernels = by_share(plan, median_step_times(plan, inputs));
  const double budget = options.budget.value_or(options.trials ? HUGE_VAL : kUsualBudgetSeconds);
  int64_t trials = options.trials.value_or(INT64_MAX);
  std::vector<KernelTuning> tuned;
  for (auto kernel = kernels.begin(); kernel != kernels.end() && trials > 0; ++kernel) {
    const double left = budget - time.seconds();
    if (!tuned.empty() && (left < kLeastSeconds || tuned.back().report.was_interrupted)) break;
    // The rest is shared among those that it is enough for.
    double shares = kernel->share;
    for (auto other = kernel + 1;
         other != kernels.end() && left * other->share >= kLeastSeconds * (shares + other->share); ++other)
      shares += other->share;
    TuneOptions own = options;
    if (std::isfinite(budget)) own.budget = std::max(left * kernel->share / shares, std::min(budget, kLeastSeconds));
    if (options.trials)
      own.trials = static_cast<int64_t>(
          std::ceil(static_cast<double>(std::min<int64_t>(trials, INT32_MAX)) * kernel->share / shares));
    kernel->report = tune_step(plan, inputs, kernel->step, own, observer);
    trials -= std::ssize(kernel->report.trials);
    tuned.push_back(std::move(*kernel));
  }
  plan.forget_code();
  return tuned;
}

std::string describe(const Plan& plan, const std::vector<KernelTuning>& tunings) {
  constexpr std::string_view kLine = "{:>6} {:>6} {:>6} {:>9} {:>9} {:>6}  {}\n";
  std::string text = fmt::format(kLine, "Kernel", "Share", "Trials", "Default", "Best", "Gain", "Fused");
  double saved = 0;
  for (const auto& [step, share, report] : tunings) {
    const double gain = report.default_seconds / report.best_seconds;
    saved += share * (1 - 1 / gain);
    text += fmt::format(kLine, step, fmt::format("{:.0f}%", 100 * share), report.trials.size(),
                        duration(report.default_seconds), duration(report.best_seconds), fmt::format("{:.2f}x", gain),
                        summarize(plan.steps().steps[step].nodes));
  }
  return text + fmt::format("tuned {} of {}; timed apart, they would save {:.0f}% of an untuned run\n", tunings.size(),
                            counted(plan.distinct_steps().size(), "kernel"), 100 * saved);
}

}  // namespace tw::model
