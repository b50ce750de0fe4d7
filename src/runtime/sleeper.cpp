#include "runtime/sleeper.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

namespace tw {
namespace {

/// Takes `core` out of a thread's mask, where that leaves any, and gives the mask that it had.
bool exclude_core(pid_t thread, int core, cpu_set_t& whole_mask) {
  // Not through the C library. In a program that uses an exported library, ThreadSanitizer would see that write and
  // none of the atomics that order it.
  if (core < 0 || syscall(SYS_sched_getaffinity, thread, sizeof whole_mask, &whole_mask) < 0) return false;
  if (!CPU_ISSET(core, &whole_mask) || CPU_COUNT(&whole_mask) < 2) return false;
  cpu_set_t others = whole_mask;
  CPU_CLR(core, &others);
  return sched_setaffinity(thread, sizeof others, &others) == 0;
}

}  // namespace

void Sleeper::announce() {
  thread_ = gettid();
  state_.store(kAsleep);
}

void Sleeper::wait() {
  for (uint32_t seen = state_.load(); seen != kAwake; seen = state_.load()) {
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
  }
  if (std::exchange(narrowed_, false)) sched_setaffinity(0, sizeof whole_mask_, &whole_mask_);
}

void Sleeper::rouse(bool on_another_core) {
  uint32_t expected = kAsleep;
  if (!state_.compare_exchange_strong(expected, kWaking)) return;
  narrowed_ = on_another_core && exclude_core(thread_, sched_getcpu(), whole_mask_);
  state_.store(kAwake);
  syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, 1, nullptr, nullptr, 0);
}

void leave_core(int core) {
  cpu_set_t whole_mask{};
  if (exclude_core(0, core, whole_mask)) sched_setaffinity(0, sizeof whole_mask, &whole_mask);
}

}  // namespace tw
