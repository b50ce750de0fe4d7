#include "target/process_limits.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <ranges>
#include <string_view>
#include <vector>

#include "support/integer.h"
#include "support/read_file.h"

namespace tw {
namespace {

std::string contents(const std::string& path) { return try_read_file(path, size_t{4} << 20U).value_or(""); }

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const auto part : text | std::views::split(separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

bool lists(std::string_view names, std::string_view name) { return std::ranges::count(split(names, ','), name) > 0; }

/// Absent for "max" and -1, which both mean no limit.
std::optional<int64_t> leading_number(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  int64_t value = -1;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value >= 0 ? std::optional(value) : std::nullopt;
}

std::optional<int64_t> labelled_number(std::string_view text, std::string_view label) {
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with(label)) return leading_number(line.substr(label.size()));
  }
  return std::nullopt;
}

void tighten(std::optional<int64_t>& limit, int64_t value) { limit = std::min(limit.value_or(value), value); }

struct ControlGroup {
  std::string folder;
  bool unified = false;  // version 2
};

/// The process's path in the hierarchy, from lines such as "4:cpu,cpuacct:/job" and "0::/job".
std::optional<std::string_view> own_group(std::string_view memberships, std::string_view controller, bool unified) {
  for (const std::string_view line : split(memberships, '\n')) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3 || !(unified ? fields[1].empty() : lists(fields[1], controller))) continue;
    return line.substr(fields[0].size() + fields[1].size() + 2);
  }
  return std::nullopt;
}

/// The process's own groups and their visible ancestors, any of which may hold the limit.
std::vector<ControlGroup> control_groups(const std::string& root, std::string_view controller) {
  const std::string memberships = contents(root + "/proc/self/cgroup");
  const std::string mounts = contents(root + "/proc/self/mountinfo");
  std::vector<ControlGroup> groups;
  for (const std::string_view line : split(mounts, '\n')) {
    if (line.find(" - cgroup") == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = split(line, ' ');
    const bool unified = line.find(" - cgroup2 ") != std::string_view::npos;
    if (fields.size() < 5 || !(unified || lists(fields.back(), controller))) continue;
    std::string_view path = own_group(memberships, controller, unified).value_or("");
    // A container mounts its own group, not the hierarchy's root.
    if (fields[3] != "/") path = path.starts_with(fields[3]) ? path.substr(fields[3].size()) : "";
    const std::string mount_point = root + std::string(fields[4]);
    for (; path.size() > 1 && path.front() == '/'; path = path.substr(0, path.rfind('/'))) {
      groups.push_back({mount_point + std::string(path), unified});
    }
    groups.push_back({mount_point, unified});
  }
  return groups;
}

std::optional<int64_t> room_in(const ControlGroup& group, int64_t free_swap) {
  const auto number = [&](const char* file) { return leading_number(contents(group.folder + file)); };
  const std::optional<int64_t> limit = number(group.unified ? "/memory.max" : "/memory.limit_in_bytes");
  // Version 1 writes "no limit" as a number near 2^63.
  if (!limit || *limit > INT64_MAX / 4) return std::nullopt;
  const int64_t used = number(group.unified ? "/memory.current" : "/memory.usage_in_bytes").value_or(0);
  // Cached files count as used, but give way.
  const std::string statistics = contents(group.folder + "/memory.stat");
  const std::string prefix = group.unified ? "" : "total_";
  const int64_t cached = labelled_number(statistics, prefix + "active_file ").value_or(0) +
                         labelled_number(statistics, prefix + "inactive_file ").value_or(0);
  const int64_t swap_limit = group.unified ? number("/memory.swap.max").value_or(INT64_MAX)
                                           : number("/memory.memsw.limit_in_bytes").value_or(INT64_MAX) - *limit;
  return std::max<int64_t>(*limit - used + cached + std::min(free_swap, swap_limit), 0);
}

}  // namespace

int usable_cores() {
  cpu_set_t mask;
  const int64_t allowed =
      sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  return static_cast<int>(std::clamp<int64_t>(std::min(allowed, quota_cores().value_or(allowed)), 1, kMaxThreads));
}

std::optional<int64_t> quota_cores(const std::string& root) {
  std::optional<int64_t> cores;
  for (const ControlGroup& group : control_groups(root, "cpu")) {
    const std::string text = contents(group.folder + (group.unified ? "/cpu.max" : "/cpu.cfs_quota_us"));
    const std::optional<int64_t> quota = leading_number(text);
    if (!quota) continue;
    const std::optional<int64_t> period =
        leading_number(group.unified ? text.substr(text.find(' ') + 1) : contents(group.folder + "/cpu.cfs_period_us"));
    if (period > 0) tighten(cores, ceil_div(*quota, *period));
  }
  return cores;
}

std::optional<int64_t> available_memory(const std::string& root) {
  const std::string machine = contents(root + "/proc/meminfo");
  const int64_t free_swap = labelled_number(machine, "SwapFree:").value_or(0) * 1024;
  std::optional<int64_t> bytes;
  if (const auto kilobytes = labelled_number(machine, "MemAvailable:")) bytes = *kilobytes * 1024 + free_swap;
  for (const ControlGroup& group : control_groups(root, "memory")) {
    if (const std::optional<int64_t> room = room_in(group, free_swap)) tighten(bytes, *room);
  }
  return bytes;
}

}  // namespace tw
