#pragma once

#include <mutex>

namespace tw {

// A child of `fork` has one thread, and every lock as the others left it. So `fork` waits for both kinds of section
// below to end, and any other mutex is taken only inside one of them.

/// A short section that calls nothing which could lock. One thread at a time is in any such section.
[[nodiscard]] std::unique_lock<std::mutex> lock_process_state();

/// A long section, such as a compile, in which libraries take locks of their own. Many threads may be in one, and they
/// nest. A thread in one must not wait for another thread to enter one.
class ForkDelay {
 public:
  ForkDelay();
  ~ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ForkDelay(ForkDelay&&) = delete;
  ForkDelay& operator=(ForkDelay&&) = delete;

  /// Returns once the sections in progress have ended, as `fork` does.
  static void wait_for_all();
};

}  // namespace tw
