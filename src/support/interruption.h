#pragma once

#include <atomic>

namespace tw {

// Long work looks for an interruption now and then, such as Ctrl-C in Python, and is then left by an exception.

/// Looking may wait for a lock of the application's, so work that is shorter than this never looks.
constexpr double kSecondsBetweenLooks = 0.1;

/// Names what the process's first thread calls to look. It throws to stop the work.
void set_interruption_check(void (*check)());

/// Makes this thread's looks throw once `is_abandoned` is set, which must outlive the thread. They are then cheap.
void work_until(const std::atomic<bool>& is_abandoned);

/// Call it where any exception may pass, and not in a `ForkDelay` of the process's first thread.
void look_for_interruption();

/// For the innermost loops of a thread that has called `work_until`. On any other it does nothing.
void stop_if_abandoned();

}  // namespace tw
