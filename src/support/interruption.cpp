#include "support/interruption.h"

#include <unistd.h>

#include <exception>

namespace tw {
namespace {

constinit std::atomic<void (*)()> application_check = nullptr;
thread_local const std::atomic<bool>* abandonment = nullptr;

/// No one sees it: the thread that gave the work up has its own reason.
struct Abandoned : std::exception {};

}  // namespace

void set_interruption_check(void (*check)()) { application_check = check; }

void work_until(const std::atomic<bool>& is_abandoned) { abandonment = &is_abandoned; }

void stop_if_abandoned() {
  if (abandonment != nullptr && abandonment->load(std::memory_order_relaxed)) throw Abandoned();
}

void look_for_interruption() {
  stop_if_abandoned();
  if (const auto check = application_check.load(); check != nullptr && gettid() == getpid()) check();
}

}  // namespace tw
