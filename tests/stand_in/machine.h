#pragma once

// The state behind a stand-in for NVIDIA's driver. It is as strict as the real one or stricter: the host cannot touch
// its memory, and a stream's work runs, on the simulator, only when something waits for that stream.
//
//   STAND_IN_GPUS      their capabilities, as in "80,90"
//   STAND_IN_VERSION   of the driver, as in 13000
//   STAND_IN_FAULT     a function that fails and its error, as in "cuLaunchKernel=700"
//   STAND_IN_NO_POOLS  if set, the GPUs have no stream-ordered memory
//   STAND_IN_THREADS   the most threads that any function can have
//   STAND_IN_SHARED    the static shared memory of every function

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <source_location>
#include <string>
#include <vector>

#include "target/target.h"

namespace stand_in {

using Work = std::vector<std::function<void()>>;

}  // namespace stand_in

// NOLINTBEGIN(readability-identifier-naming): cuda.h declares these

struct CUstream_st {
  CUcontext context = nullptr;
  stand_in::Work queued;
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  bool is_relaxed = false;  // its capture forbids no call
  stand_in::Work captured;
};

struct CUctx_st {
  int ordinal = 0;
  tw::GpuDescription gpu;
  CUstream_st default_stream;
  CUresult fault = CUDA_SUCCESS;  // of a launch, which every later call returns
};

// NOLINTEND(readability-identifier-naming)

namespace stand_in {

constexpr size_t kMemoryBytes = 64 << 20;

struct Allocation {
  CUcontext context = nullptr;
  size_t bytes = 0;
  bool usable = false;  // its stream has reached its allocation, and not yet its release
};

struct Machine {
  std::deque<CUctx_st> contexts;
  std::deque<CUstream_st> streams;
  std::map<std::byte*, Allocation> allocations;
  std::map<std::string, int, std::less<>> calls;  // by the function's name
  int launches_run = 0;
};

Machine& machine();
std::vector<CUcontext>& context_stack();
CUstreamCaptureMode& capture_mode();
int setting(const char* name, int otherwise);

/// Ends the function in progress with `error` unless the condition holds.
void require(bool holds, CUresult error = CUDA_ERROR_INVALID_VALUE);

/// Runs the body of a driver function, one at a time.
CUresult serve(const std::function<void()>& body, std::source_location caller = std::source_location::current());

CUcontext device_context(CUdevice device);
/// Fails unless the thread has one, which is sound.
CUcontext current_context();
/// It must belong to the current context.
CUstream_st& find_stream(CUstream stream);

/// Marks a call that could spoil a capture, and that spoils them all unless this thread is in the relaxed mode.
void note_unsafe_call();
void enqueue(CUstream_st& stream, std::function<void()> work);
/// Runs what is queued. It spoils the stream's capture, if there is one.
void finish(CUstream_st& stream);

}  // namespace stand_in
