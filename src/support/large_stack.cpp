#include "support/large_stack.h"

#include <fmt/core.h>
#include <pthread.h>

#include <cfenv>
#include <new>
#include <system_error>

#include "support/diagnostic.h"
#include "support/fork.h"

namespace tw {
namespace {

// Only the pages that are touched cost memory.
constexpr size_t kStackBytes = size_t{256} << 20U;

thread_local bool has_large_stack = false;

struct Errand {
  const std::function<void()>& action;
  std::exception_ptr error;
};

void* run_errand(void* argument) {
  auto& errand = *static_cast<Errand*>(argument);
  has_large_stack = true;
  // A new thread inherits its creator's mode, which may flush subnormals to zero.
  std::fesetenv(FE_DFL_ENV);
  try {
    errand.action();
  } catch (...) {
    errand.error = std::current_exception();
  }
  return nullptr;
}

void run_on_new_thread(const std::function<void()>& action) {
  Errand errand{action, nullptr};
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  const int status = pthread_create(&thread, &attributes, run_errand, &errand);
  pthread_attr_destroy(&attributes);
  if (status != 0) {
    fail(Code::Resources,
         fmt::format("cannot start the compiler's thread with a stack of {} MiB: {}", kStackBytes >> 20U,
                     std::generic_category().message(status)),
         {}, "raise the limit on address space (ulimit -v) or on threads (ulimit -u)");
  }
  pthread_join(thread, nullptr);
  if (errand.error) std::rethrow_exception(errand.error);
}

}  // namespace

void run_on_large_stack(const std::function<void()>& action) {
  try {
    if (has_large_stack) {
      action();
    } else {
      run_on_new_thread(action);
    }
  } catch (const std::bad_alloc&) {
    fail(Code::Resources, "the process ran out of memory", {}, "raise its memory limit, or use a smaller kernel");
  }
}

void release_on_large_stack(const std::function<void()>& release) noexcept {
  try {
    run_on_large_stack([&] {
      const ForkDelay delay;
      release();
    });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the value leaks
  }
}

}  // namespace tw
