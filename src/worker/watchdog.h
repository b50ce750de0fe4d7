#pragma once

#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "worker/channel.h"

namespace tw {

using Regions = std::vector<std::span<std::byte>>;

/// Watches a call for as long as it lives. A call cannot be stopped, so the watchdog answers for it and ends the
/// process: with `cut` if it is past `hopeless_seconds` and the memory that it writes is seen to change, which shows
/// that it is slow and not hung, and with a `timeout` at `most_seconds`.
class Watchdog {
 public:
  Watchdog(const Channel& channel, const Regions& written, double hopeless_seconds, double most_seconds);
  ~Watchdog();
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  Watchdog(Watchdog&&) = delete;
  Watchdog& operator=(Watchdog&&) = delete;

 private:
  void watch(const Channel& channel, const Regions& written, double hopeless_seconds, double most_seconds);

  std::mutex mutex_;
  std::condition_variable ended_;
  bool has_ended_ = false;
  std::thread thread_;
};

}  // namespace tw
