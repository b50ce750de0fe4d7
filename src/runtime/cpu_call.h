#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "runtime/cpu_abi.h"
#include "runtime/index_failure.h"
#include "runtime/thread_pool.h"

namespace tw {

/// All the scratch memory of one call, saturating.
int64_t total_scratch_bytes(ScratchSizes scratch, int threads);

/// Runs generated code with the thread pool, and with scratch memory of its own unless `memory` is given. Fails with
/// `resources`.
std::optional<IndexFailure> call_cpu(CpuEntry entry, std::span<std::byte* const> data, ScratchSizes scratch,
                                     Parallelism parallelism, std::byte* memory = nullptr);

/// Does the job of `run_in_parallel`, perhaps on the threads of another library.
using LoopRunner = void (*)(int64_t turns, Parallelism parallelism, TurnRange body, void* context) noexcept;

/// Sends the parallel loops of this thread's calls to `runner`, and returns the runner before it.
LoopRunner exchange_loop_runner(LoopRunner runner) noexcept;

}  // namespace tw
