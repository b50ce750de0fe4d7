#pragma once

#include <algorithm>
#include <atomic>
#include <cmath>

#include "support/stopwatch.h"
#include "tune/tune.h"

namespace tw {

/// Divides the time between the search and the final contest. Any thread may ask it.
class Budget {
 public:
  explicit Budget(const TuneOptions& options)
      : seconds_(options.budget.value_or(options.trials ? HUGE_VAL : kUsualSeconds)) {}

  [[nodiscard]] double elapsed() const { return clock_.seconds(); }
  [[nodiscard]] double share_spent() const { return std::min(elapsed() / seconds_, 1.0); }
  /// For one call of a template's default, which is worth knowing however slow it is.
  [[nodiscard]] double most_default_seconds() const { return std::min(seconds_, kUsualSeconds) / 8; }
  [[nodiscard]] double contest_seconds() const { return contest_seconds_; }
  [[nodiscard]] bool is_interrupted() const { return interrupted_at_ < HUGE_VAL; }

  /// Nothing is of use without the default's time, so a small budget stretches for it.
  [[nodiscard]] bool has_no_time_to_start() const {
    return is_interrupted() || elapsed() > std::max(kOverrun * seconds_, kLongestStartSeconds);
  }
  [[nodiscard]] bool has_no_time_to_search() const { return is_interrupted() || elapsed() > end() - contest_seconds_; }
  /// A trial that has begun may take a little of the contest's time, which saves starting its worker again.
  [[nodiscard]] bool has_no_time_for_trial() const { return is_aborted_ || elapsed() > end() - 0.7 * contest_seconds_; }
  [[nodiscard]] bool is_spent() const {
    return is_aborted_ || elapsed() > std::max(end(), started_at_.load()) + std::max(1.0, (kOverrun - 1) * end());
  }

  /// Sets time aside for a contest that needs at least `least_seconds`.
  void reserve(double least_seconds) {
    const double usual = std::clamp(seconds_ / 10, 0.2, seconds_ < HUGE_VAL ? 3.0 : 1.0);
    contest_seconds_ = std::min(std::max(usual, least_seconds), seconds_ / 2);
    if (started_at_ == 0) started_at_ = elapsed();
  }

  void interrupt(int times) {
    if (times > 0 && !is_interrupted()) interrupted_at_ = elapsed();
    if (times > 1) is_aborted_ = true;
  }

 private:
  static constexpr double kUsualSeconds = 60;
  static constexpr double kOverrun = 1.1;
  static constexpr double kLongestStartSeconds = 11;

  [[nodiscard]] double end() const { return std::min(seconds_, interrupted_at_ + contest_seconds_); }

  Stopwatch clock_;
  double seconds_;
  std::atomic<double> contest_seconds_ = 0;
  std::atomic<double> started_at_ = 0;
  std::atomic<double> interrupted_at_ = HUGE_VAL;
  std::atomic<bool> is_aborted_ = false;
};

}  // namespace tw
