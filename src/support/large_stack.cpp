#include "support/large_stack.h"

#include <fmt/core.h>
#include <pthread.h>

#include <cerrno>
#include <cfenv>
#include <new>
#include <system_error>

#include "support/diagnostic.h"
#include "support/fork.h"
#include "support/interruption.h"

namespace tw {
namespace {

// Only the pages that are touched cost memory.
constexpr size_t kStackBytes = size_t{256} << 20U;

thread_local bool has_large_stack = false;

struct Errand {
  std::function<void()> action;
  std::exception_ptr error;
  std::atomic<bool> is_abandoned = false;
};

/// What a thread does about an interruption while it waits for another.
enum class Waiting : uint8_t { Ignores, StopsIt, LeavesIt };

void* run_errand(void* argument) {
  const std::unique_ptr<std::shared_ptr<Errand>> share(static_cast<std::shared_ptr<Errand>*>(argument));
  Errand& errand = **share;
  has_large_stack = true;
  work_until(errand.is_abandoned);
  // A new thread inherits its creator's mode, which may flush subnormals to zero.
  std::fesetenv(FE_DFL_ENV);
  try {
    errand.action();
  } catch (...) {
    errand.error = std::current_exception();
  }
  errand.action = nullptr;
  return nullptr;
}

bool ends_before_next_look(pthread_t thread) {
  constexpr int64_t kSecond = 1'000'000'000;
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  const int64_t nanoseconds = now.tv_nsec + static_cast<int64_t>(kSecondsBetweenLooks * kSecond);
  const timespec deadline{.tv_sec = now.tv_sec + nanoseconds / kSecond, .tv_nsec = nanoseconds % kSecond};
  return pthread_timedjoin_np(thread, nullptr, &deadline) != ETIMEDOUT;
}

void wait_for(pthread_t thread, Errand& errand, Waiting waiting) {
  try {
    while (!ends_before_next_look(thread)) {
      if (waiting != Waiting::Ignores) look_for_interruption();
    }
  } catch (...) {
    errand.is_abandoned = true;
    waiting == Waiting::LeavesIt ? pthread_detach(thread) : pthread_join(thread, nullptr);
    throw;
  }
}

void run_on_new_thread(const std::function<void()>& action, Waiting waiting) {
  const auto errand = std::make_shared<Errand>();
  errand->action = action;
  auto share = std::make_unique<std::shared_ptr<Errand>>(errand);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const int status = pthread_create(&thread, &attributes, run_errand, share.get());
  pthread_attr_destroy(&attributes);
  if (status != 0) {
    fail(Code::Resources,
         fmt::format("cannot start the compiler's thread with a stack of {} MiB: {}", kStackBytes >> 20U,
                     std::generic_category().message(status)),
         {}, "raise the limit on address space (ulimit -v) or on threads (ulimit -u)");
  }
  static_cast<void>(share.release());  // NOLINT(bugprone-unused-return-value): the thread has it
  wait_for(thread, *errand, waiting);
  if (errand->error) std::rethrow_exception(errand->error);
}

void run(const std::function<void()>& action, Waiting waiting) {
  try {
    if (has_large_stack) {
      action();
    } else {
      run_on_new_thread(action, waiting);
    }
  } catch (const std::bad_alloc&) {
    fail(Code::Resources, "the process ran out of memory", {}, "raise its memory limit, or use a smaller kernel");
  }
}

}  // namespace

void run_on_large_stack(const std::function<void()>& action) { run(action, Waiting::StopsIt); }

void run_detachably_on_large_stack(const std::function<void()>& action) { run(action, Waiting::LeavesIt); }

void release_on_large_stack(const std::function<void()>& release) noexcept {
  try {
    const auto delayed = [&] {
      const ForkDelay delay;
      release();
    };
    run(delayed, Waiting::Ignores);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the value leaks
  }
}

}  // namespace tw
