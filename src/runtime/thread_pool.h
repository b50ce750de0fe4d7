#pragma once

#include <cstdint>

namespace tw {

struct Parallelism {
  int threads = 1;  // the most that work on one loop, its caller among them
  int cores = 1;    // that the process may use
};

/// Runs the turns in [begin, end). `slot`, below `Parallelism::threads`, belongs to the running thread for the loop.
using TurnRange = void (*)(void* context, int64_t begin, int64_t end, int slot) noexcept;

/// Runs every turn in [0, turns) once, on the caller and on whichever workers of the process's pool are free. Each
/// thread starts on a contiguous share, the same one at each call, and then takes turns from the ends of the others'.
/// Any number of threads may call this at once, and so may a child of `fork`.
void run_in_parallel(int64_t turns, Parallelism parallelism, TurnRange body, void* context) noexcept;

/// Ends the pool's threads, as a library must before its code is unloaded. No loop may be in progress.
void stop_workers() noexcept;

}  // namespace tw
