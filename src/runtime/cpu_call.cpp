#include "runtime/cpu_call.h"

#include <pthread.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "runtime/float_mode.h"
#include "runtime/memory.h"
#include "support/integer.h"
#include "support/interruption.h"
#include "support/stopwatch.h"

namespace tw {
namespace {

// Packed panels fill the second-level cache evenly only when they are contiguous in physical memory.
constexpr int64_t kSmallestHugeScratch = 128 << 10;
// Neighbouring lines are fetched in pairs, so each thread's scratch starts on a pair of its own.
constexpr int64_t kThreadAlignment = 2 * kScratchAlignment;

struct Call : CpuCall {
  Parallelism parallelism;
  std::byte* thread_scratch;
  int64_t thread_stride;
  IndexFailure failure;
  pthread_t caller = pthread_self();
  std::optional<Stopwatch> since_look;
  std::exception_ptr interruption;
};

struct Tasks {
  Call* call;
  CpuTask task;
  const void* closure;
};

int64_t padded(int64_t bytes) { return saturating_mul(ceil_div(bytes, kThreadAlignment), kThreadAlignment); }

void run_tasks(void* context, int64_t begin, int64_t end, int slot) noexcept {
  const auto [call, task, closure] = *static_cast<const Tasks*>(context);
  std::byte* scratch = call->thread_scratch + slot * call->thread_stride;
  for (int64_t turn = begin; turn < end && call->failed.load(std::memory_order_relaxed) == 0; ++turn) {
    task(call, closure, turn, scratch);
  }
}

constinit thread_local LoopRunner loop_runner = run_in_parallel;

void parallel_for(CpuCall* call, CpuTask task, const void* closure, int64_t turns) {
  Tasks tasks{static_cast<Call*>(call), task, closure};
  loop_runner(turns, tasks.call->parallelism, run_tasks, &tasks);
}

void report_index(CpuCall* call, int64_t site, int64_t value) {
  if (call->failed.exchange(1) == 0) static_cast<Call*>(call)->failure = {site, value};
}

int64_t should_stop(CpuCall* record) {
  auto& call = *static_cast<Call*>(record);
  if (pthread_equal(call.caller, pthread_self()) == 0 || call.failed != 0) return call.failed;
  if (call.since_look && call.since_look->seconds() < kSecondsBetweenLooks) return 0;
  try {
    if (call.since_look) look_for_interruption();
  } catch (...) {
    call.interruption = std::current_exception();
    call.failed = 1;
  }
  call.since_look.emplace();
  return call.failed;
}

}  // namespace

LoopRunner exchange_loop_runner(LoopRunner runner) noexcept { return std::exchange(loop_runner, runner); }

int64_t total_scratch_bytes(ScratchSizes scratch, int threads) {
  return saturating_add(padded(scratch.shared_bytes), saturating_mul(padded(scratch.thread_bytes), threads));
}

std::optional<IndexFailure> call_cpu(CpuEntry entry, std::span<std::byte* const> data, ScratchSizes scratch,
                                     Parallelism parallelism, std::byte* memory) {
  Block block;
  if (const int64_t bytes = total_scratch_bytes(scratch, parallelism.threads); bytes > 0 && memory == nullptr) {
    block = Block(bytes < kSmallestHugeScratch ? bytes : std::max(bytes, kHugePageBytes), "intermediate tensors");
    memory = block.data();
  }
  Call call{{parallel_for, report_index, data.data(), memory, 0, should_stop},
            parallelism,
            memory + padded(scratch.shared_bytes),
            padded(scratch.thread_bytes),
            {}};
  const DefaultFloatMode float_mode;
  entry(&call);
  if (call.interruption) std::rethrow_exception(call.interruption);
  return call.failed.load(std::memory_order_relaxed) != 0 ? std::optional(call.failure) : std::nullopt;
}

}  // namespace tw
