#pragma once

#include <cstdint>
#include <string>
#include <tuple>

namespace tw {

/// Of the database and of exported lines. A new field is a new version, or an older release would drop it.
constexpr int kRecordsVersion = 1;

constexpr const char* kVerified = "ok";
/// Stopped in its first call, so its time is a lower bound and its results are unknown.
constexpr const char* kCutShort = "cut";

/// One schedule for one computation on one device, and how it fared. docs/tuning.md describes the fields.
struct Record {
  // These four tell it from any other.
  std::string computation;
  std::string device;
  std::string space;
  std::string choice;

  std::string structure;
  std::string extents;
  std::string kernel;
  std::string names;
  std::string schedule;
  std::string outcome;  // one of the two above, or an error's code
  double seconds = 0;
  double relative = 0;  // its time over that of the automatic schedule, timed in turns
  double speedup = 0;   // the same inverted, but confirmed; 0 unless it is the winner of its space
  int64_t time = 0;     // of its last change, in microseconds since 1970
  int64_t judged = 0;   // when a contest last crowned or deposed it; 0 if none has
  std::string release;  // that measured it

  [[nodiscard]] bool is_winner() const { return speedup > 0; }
  /// What befell a worker says nothing of the schedule.
  [[nodiscard]] bool is_worth_retrying() const {
    return outcome == "crash" || outcome == "timeout" || outcome == "device" || outcome == "io";
  }
  [[nodiscard]] bool has_failed() const { return outcome != kVerified && outcome != kCutShort; }
  [[nodiscard]] bool has_possible_figures() const {
    const auto is_possible = [](double figure) { return figure >= 0 && figure < 1e30; };
    return is_possible(seconds) && is_possible(relative) && is_possible(speedup);
  }
  [[nodiscard]] auto identity() const { return std::tie(computation, device, space, choice); }
  /// Of two with one identity the later verdict is kept, and then the later trial. Ties are broken by content, so the
  /// order of merging does not matter.
  [[nodiscard]] bool supersedes(const Record& other) const {
    return std::tie(judged, time, *this) > std::tie(other.judged, other.time, other);
  }
  auto operator<=>(const Record&) const = default;
};

/// Calls `visit` with the name and the member of each field, in the order in which they are stored.
template <typename AnyRecord, typename Visit>
void for_each_field(AnyRecord& record, const Visit& visit) {
  visit("computation", record.computation);
  visit("device", record.device);
  visit("space", record.space);
  visit("choice", record.choice);
  visit("structure", record.structure);
  visit("extents", record.extents);
  visit("kernel", record.kernel);
  visit("names", record.names);
  visit("schedule", record.schedule);
  visit("outcome", record.outcome);
  visit("seconds", record.seconds);
  visit("relative", record.relative);
  visit("speedup", record.speedup);
  visit("time", record.time);
  visit("judged", record.judged);
  visit("release", record.release);
}

}  // namespace tw
