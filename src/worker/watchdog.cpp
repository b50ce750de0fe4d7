#include "worker/watchdog.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "support/phrases.h"
#include "support/stopwatch.h"

namespace tw {
namespace {

constexpr double kSecondsBetweenLooks = 0.02;

/// It races with the call, which is harmless: any values will do, if they change as the memory does.
size_t look_at(const Regions& written) {
  size_t summary = 0;
  for (const std::span<std::byte> region : written)
    summary += std::hash<std::string_view>()({reinterpret_cast<char*>(region.data()), region.size()});
  return summary;
}

[[noreturn]] void answer_and_exit(const Channel& channel, const Message& answer) {
  try {
    channel.send(answer);
  } catch (const Error&) {
    _exit(1);
  }
  _exit(0);
}

}  // namespace

Watchdog::Watchdog(const Channel& channel, const Regions& written, double hopeless_seconds, double most_seconds)
    : thread_(&Watchdog::watch, this, std::cref(channel), written, hopeless_seconds, most_seconds) {}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    has_ended_ = true;
  }
  ended_.notify_one();
  thread_.join();
}

void Watchdog::watch(const Channel& channel, const Regions& written, double hopeless_seconds, double most_seconds) {
  const Stopwatch call;
  std::unique_lock lock(mutex_);
  std::optional<size_t> last_seen;
  for (double next = hopeless_seconds;; next = call.seconds() + kSecondsBetweenLooks) {
    const std::chrono::duration<double> wait(std::min(next, most_seconds) - call.seconds());
    if (ended_.wait_for(lock, wait, [&] { return has_ended_; })) return;
    if (call.seconds() >= most_seconds) {
      answer_and_exit(channel, error_message({.code = Code::Timeout,
                                              .message = "a call did not end within " + duration(most_seconds),
                                              .hint = "raise the timeout, or tune on smaller sizes"}));
    }
    const size_t seen = look_at(written);
    if (last_seen.value_or(seen) != seen) answer_and_exit(channel, {"cut", {fmt::format("{}", call.seconds())}});
    last_seen = seen;
  }
}

}  // namespace tw
