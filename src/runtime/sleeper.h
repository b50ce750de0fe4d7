#pragma once

#include <sched.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>

namespace tw {

/// Where one thread sleeps until another has news for it.
///
/// Linux tends to wake a thread on its waker's core when the idle ones are halted virtual cores, and the two then share
/// that core for milliseconds. So a waker that goes on working takes its own core out of the sleeper's affinity mask,
/// and the sleeper puts it back as soon as it runs.
class Sleeper {
 public:
  /// Sleeps unless `ready()`, and may return early. The waker makes `ready` true, by a sequentially consistent store,
  /// before it calls `wake`.
  template <typename Ready>
  void sleep_unless(const Ready& ready) {
    announce();
    uint32_t expected = kAsleep;
    if (ready() && state_.compare_exchange_strong(expected, kAwake)) return;
    wait();
  }

  /// Costs one load when the thread is awake.
  void wake(bool on_another_core) {
    if (state_.load() == kAsleep) rouse(on_another_core);
  }

 private:
  static constexpr uint32_t kAwake = 0;
  static constexpr uint32_t kAsleep = 1;
  static constexpr uint32_t kWaking = 2;

  void announce();
  void wait();
  void rouse(bool on_another_core);

  std::atomic<uint32_t> state_ = kAwake;
  pid_t thread_ = 0;
  bool narrowed_ = false;
  cpu_set_t whole_mask_{};
};

/// Moves the calling thread off `core`, if its affinity mask has another, and leaves the mask as it was.
void leave_core(int core);

}  // namespace tw
