#include "compile/in_parallel.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <vector>

#include "support/large_stack.h"
#include "target/process_limits.h"

namespace tw {

void compile_in_parallel(size_t count, const std::function<void(size_t)>& task) {
  std::vector<std::exception_ptr> failures(count);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t own = next++; own < count; own = next++) {
      try {
        task(own);
      } catch (...) {
        failures[own] = std::current_exception();
        next = count;
      }
    }
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min(count, static_cast<size_t>(usable_cores())))
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, [&] { run_on_large_stack(work); }));
  run_on_large_stack(work);
  for (std::future<void>& helper : helpers) helper.get();
  for (const std::exception_ptr& failure : failures) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace tw
