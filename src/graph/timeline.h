#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "graph/plan.h"
#include "tilewright/graph.h"

namespace tw::graph {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Something that takes time in a run.
struct Activity {
  enum class Kind : uint8_t {
    Task,
    Upload,
    Download,
    Compare,  // an array with the graph's copy of it
    Copy,     // within the host's memory
  };

  Kind kind = Kind::Task;
  size_t subject = 0;  // a task or a buffer
  size_t space = kHost;

  auto operator<=>(const Activity&) const = default;
};

/// The times of one run.
class Timeline {
 public:
  explicit Timeline(const Plan& plan) : plan_(plan) {}

  /// It began at `start`, and ends now.
  void add(Activity activity, Clock::time_point start);
  [[nodiscard]] tilewright::Profile profile() const;

 private:
  struct Event {
    size_t row = 0;
    double start_seconds = 0;
    double seconds = 0;
  };

  [[nodiscard]] std::string trace() const;

  const Plan& plan_;
  Clock::time_point start_ = Clock::now();
  std::map<Activity, size_t> row_numbers_;
  std::vector<tilewright::Profile::Row> rows_;  // in the order of their first events
  std::vector<Event> events_;
  int64_t omitted_events_ = 0;
};

/// Runs `action`, and times it if there is a timeline.
template <typename Action>
void timed(Timeline* timeline, Activity activity, const Action& action) {
  if (timeline == nullptr) return action();
  const Clock::time_point start = Clock::now();
  action();
  timeline->add(activity, start);
}

}  // namespace tw::graph
