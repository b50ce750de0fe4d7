#include "tune/tune.h"

#include <future>
#include <mutex>

#include "support/large_stack.h"
#include "tune/search.h"

namespace tw {

TuneReport tune(const TuneRequest& request, const Observer& observer) {
  constexpr std::chrono::milliseconds kBetweenLooks{50};
  Budget budget(request.options);
  std::mutex mutex;
  Progress latest;
  const auto publish = [&](const Progress& progress) {
    const std::lock_guard lock(mutex);
    latest = progress;
  };
  const auto look = [&] {
    const std::lock_guard lock(mutex);
    Progress progress = latest;
    progress.elapsed = budget.elapsed();
    progress.share_done = std::max(progress.share_done, budget.share_spent());
    return progress;
  };
  // Python looks for signals only on its own thread, so that one stays free.
  std::future<TuneReport> outcome = std::async(std::launch::async, [&] {
    return on_large_stack(
        [&] { return with_source(request.source, [&] { return search(request, budget, publish); }); });
  });
  try {
    while (outcome.wait_for(kBetweenLooks) != std::future_status::ready) budget.interrupt(observer(look()));
  } catch (...) {
    budget.interrupt(2);
    throw;
  }
  try {
    TuneReport report = outcome.get();
    report.seconds = budget.elapsed();
    return report;
  } catch (const Error& error) {
    if (error.code() != Code::Timeout || !budget.is_interrupted()) throw;
    fail(Code::Timeout, "tuning was interrupted before the automatic schedule was measured");
  }
}

}  // namespace tw
