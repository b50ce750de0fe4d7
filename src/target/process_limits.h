#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tw {

/// The most threads that one call may use.
constexpr int kMaxThreads = 1024;

/// The cores in the calling thread's affinity mask, or fewer under a control group's quota.
int usable_cores();

// These read /proc and the control groups, of version 1 or 2, below `root`.

/// The tightest quota on the process, rounded up to whole cores.
std::optional<int64_t> quota_cores(const std::string& root = "");
/// The bytes that the process can still write to before the machine or a control group runs out.
std::optional<int64_t> available_memory(const std::string& root = "");

}  // namespace tw
