#include "graph/timeline.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "graph/wording.h"
#include "support/phrases.h"

namespace tw::graph {
namespace {

using Json = nlohmann::ordered_json;
using tilewright::Profile;

/// Viewers of traces slow down well before a long repeat ends. A row's first event is always kept.
constexpr size_t kMostEvents = 20000;

constexpr auto kKindNames = std::to_array<const char*>({"task", "upload", "download", "compare", "copy"});

std::string table_of(const Profile& profile) {
  std::vector<std::vector<std::string>> cells = {{"kind", "name", "target", "count", "bytes", "time", "each", "share"}};
  for (const Profile::Row& row : profile.rows) {
    cells.push_back({row.kind, row.name, row.target, std::to_string(row.count),
                     row.kind == "task" ? "" : describe_size(row.bytes), duration(row.seconds),
                     duration(row.seconds / static_cast<double>(row.count)),
                     fmt::format("{:.0f}%", 100 * row.seconds / profile.seconds)});
  }
  return fmt::format("{}{} in all, with {}\n", tabulate(cells, 3), duration(profile.seconds),
                     describe_transfers(profile.transfers));
}

}  // namespace

void Timeline::add(Activity activity, Clock::time_point start) {
  const double seconds = seconds_since(start);
  const bool is_task = activity.kind == Activity::Kind::Task;
  const auto [found, is_new] = row_numbers_.try_emplace(activity, rows_.size());
  if (is_new) {
    rows_.push_back({.kind = kKindNames[static_cast<size_t>(activity.kind)],
                     .name = is_task ? plan_.tasks[activity.subject].typed.name : plan_.buffers[activity.subject].name,
                     .target = is_task ? plan_.tasks[activity.subject].target() : plan_.spaces[activity.space].name});
  }
  Profile::Row& row = rows_[found->second];
  ++row.count;
  row.seconds += seconds;
  if (!is_task) row.bytes += plan_.buffers[activity.subject].type.bytes();
  if (is_new || events_.size() < kMostEvents) {
    events_.push_back({found->second, std::chrono::duration<double>(start - start_).count(), seconds});
  } else {
    ++omitted_events_;
  }
}

std::string Timeline::trace() const {
  Json events = Json::array();
  std::map<std::string, size_t> tracks;
  for (const Event& event : events_) {
    const Profile::Row& row = rows_[event.row];
    const auto [track, is_new] = tracks.try_emplace(row.target, tracks.size() + 1);
    if (is_new) {
      events.push_back(
          {{"name", "thread_name"}, {"ph", "M"}, {"pid", 1}, {"tid", track->second}, {"args", {{"name", row.target}}}});
    }
    Json entry = {{"name", row.kind == "task" ? row.name : row.kind + " " + row.name},
                  {"cat", row.kind},
                  {"ph", "X"},
                  {"ts", event.start_seconds * 1e6},
                  {"dur", event.seconds * 1e6},
                  {"pid", 1},
                  {"tid", track->second}};
    if (row.kind != "task") entry["args"] = {{"bytes", row.bytes / row.count}};
    events.push_back(std::move(entry));
  }
  const Json whole = {{"traceEvents", std::move(events)}, {"otherData", {{"omitted_events", omitted_events_}}}};
  return whole.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Profile Timeline::profile() const {
  Profile profile{.seconds = seconds_since(start_), .rows = rows_};
  tilewright::Transfers& transfers = profile.transfers;
  for (const Profile::Row& row : rows_) {
    if (row.kind != "upload" && row.kind != "download") continue;
    (row.kind == "upload" ? transfers.uploads : transfers.downloads) += row.count;
    (row.kind == "upload" ? transfers.uploaded_bytes : transfers.downloaded_bytes) += row.bytes;
  }
  profile.table = table_of(profile);
  profile.trace = trace();
  return profile;
}

}  // namespace tw::graph
