#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace tw {

/// Scratch memory starts on a multiple of this.
constexpr int64_t kScratchAlignment = 64;

struct CpuCall;

/// One turn of a parallel loop. `scratch` is the running thread's own.
using CpuTask = void (*)(CpuCall* call, const void* closure, int64_t turn, std::byte* scratch);

/// What generated code receives of the runtime, for one call. The code generator relies on this layout.
struct CpuCall {
  /// Runs `task` for each turn in [0, turns), on any threads, and returns when all have ended. Never nested.
  void (*parallel_for)(CpuCall* call, CpuTask task, const void* closure, int64_t turns);
  /// Reports a subscript out of range, from any thread. The task, and then the kernel, return soon after.
  void (*report_index)(CpuCall* call, int64_t site, int64_t value);
  std::byte* const* data;       // the address of element 0 of each parameter, then of each result
  std::byte* scratch;           // `ScratchSizes::shared_bytes`, holding anything
  std::atomic<int64_t> failed;  // not 0 once `report_index` has been called, or the call is interrupted
  /// Long loops ask now and then, from any thread, and return if the answer is not 0.
  int64_t (*should_stop)(CpuCall* call);
};

using CpuEntry = void (*)(CpuCall* call);
/// Its symbol in an object file.
constexpr const char* kEntrySymbol = "tilewright_entry";

struct ScratchSizes {
  int64_t shared_bytes = 0;
  int64_t thread_bytes = 0;  // for each thread that runs a task
};

}  // namespace tw
