#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

/// The part of NVIDIA's driver API that Tilewright calls, declared here so that building needs no CUDA toolkit. The
/// tests' stand-in for the driver compares it with `cuda.h`.
namespace tw::cuda {

// NOLINTBEGIN(performance-enum-size): the driver's are all as wide as an int

enum class Result : int {
  Success = 0,
  OutOfMemory = 2,
  NotInitialized = 3,
  StubLibrary = 34,
  NeedsNewerDriver = 36,
  DeviceUnavailable = 46,
  NoDevice = 100,
  InvalidImage = 200,
  NoBinaryForGpu = 209,
  InvalidPtx = 218,
  UnsupportedPtxVersion = 222,
  InvalidHandle = 400,
  IllegalAddress = 700,
  LaunchOutOfResources = 701,
  LaunchTimeout = 702,
  Assert = 710,
  HardwareStackError = 714,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  InvalidAddressSpace = 717,
  InvalidProgramCounter = 718,
  LaunchFailed = 719,
  SystemDriverMismatch = 803,
  CompatibilityNotSupported = 804,
  CaptureUnsupported = 900,
  CaptureInvalidated = 901,
  CaptureImplicit = 906,
};

enum class DeviceAttribute : int {
  BlockThreads = 1,
  Multiprocessors = 16,
  L2Bytes = 38,
  MultiprocessorThreads = 39,
  CapabilityMajor = 75,
  CapabilityMinor = 76,
  MultiprocessorSharedBytes = 81,
  MultiprocessorRegisters = 82,
  BlockSharedBytes = 97,
  MultiprocessorBlocks = 106,
  HasMemoryPools = 115,
};

enum class FunctionAttribute : int { MostThreads = 0, StaticSharedBytes = 1, Registers = 4, MostSharedBytes = 8 };
enum class CaptureMode : int { Relaxed = 2 };
enum class CaptureStatus : int { None = 0 };
enum class PoolAttribute : int { ReleaseThreshold = 4 };
enum class MapElement : int { U8 = 0, U16 = 1, U32 = 2, U64 = 4 };
enum class MapInterleave : int { None = 0 };
enum class MapSwizzle : int { None = 0, Bytes32 = 1, Bytes64 = 2, Bytes128 = 3 };
enum class MapPromotion : int { Bytes128 = 2 };
enum class MapFill : int { Zeros = 0 };

// NOLINTEND(performance-enum-size)

constexpr unsigned kNonBlockingStream = 1;

using Context = struct OpaqueContext*;
using Module = struct OpaqueModule*;
using Function = struct OpaqueFunction*;
using Stream = struct OpaqueStream*;
using Event = struct OpaqueEvent*;
using Graph = struct OpaqueGraph*;
using ReadyGraph = struct OpaqueReadyGraph*;  // instantiated
using Pool = struct OpaquePool*;
/// In a GPU's memory. The driver's own type is an integer of the same size, which is passed in the same way.
using Address = std::byte*;

struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int ordinal = 0;
  std::array<uint64_t, 9> zeros{};
};

/// Each entry's member, its symbol and its parameters.
#define TILEWRIGHT_CUDA_FUNCTIONS(ENTRY)                                                                         \
  ENTRY(initialize, cuInit, unsigned)                                                                            \
  ENTRY(get_version, cuDriverGetVersion, int*)                                                                   \
  ENTRY(get_error_name, cuGetErrorName, Result, const char**)                                                    \
  ENTRY(get_error_string, cuGetErrorString, Result, const char**)                                                \
  ENTRY(count_devices, cuDeviceGetCount, int*)                                                                   \
  ENTRY(get_device, cuDeviceGet, int*, int)                                                                      \
  ENTRY(get_device_name, cuDeviceGetName, char*, int, int)                                                       \
  ENTRY(get_device_attribute, cuDeviceGetAttribute, int*, DeviceAttribute, int)                                  \
  ENTRY(retain_primary_context, cuDevicePrimaryCtxRetain, Context*, int)                                         \
  ENTRY(get_context, cuCtxGetCurrent, Context*)                                                                  \
  ENTRY(push_context, cuCtxPushCurrent_v2, Context)                                                              \
  ENTRY(pop_context, cuCtxPopCurrent_v2, Context*)                                                               \
  ENTRY(load_module, cuModuleLoadData, Module*, const void*)                                                     \
  ENTRY(get_function, cuModuleGetFunction, Function*, Module, const char*)                                       \
  ENTRY(get_function_attribute, cuFuncGetAttribute, int*, FunctionAttribute, Function)                           \
  ENTRY(set_function_attribute, cuFuncSetAttribute, Function, FunctionAttribute, int)                            \
  ENTRY(launch, cuLaunchKernel, Function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,  \
        Stream, void**, void**)                                                                                  \
  ENTRY(get_memory, cuMemGetInfo_v2, size_t*, size_t*)                                                           \
  ENTRY(allocate, cuMemAlloc_v2, Address*, size_t)                                                               \
  ENTRY(deallocate, cuMemFree_v2, Address)                                                                       \
  ENTRY(create_pool, cuMemPoolCreate, Pool*, const PoolProperties*)                                              \
  ENTRY(set_pool_attribute, cuMemPoolSetAttribute, Pool, PoolAttribute, void*)                                   \
  ENTRY(allocate_in_stream, cuMemAllocFromPoolAsync, Address*, size_t, Pool, Stream)                             \
  ENTRY(deallocate_in_stream, cuMemFreeAsync, Address, Stream)                                                   \
  ENTRY(fill, cuMemsetD8Async, Address, unsigned char, size_t, Stream)                                           \
  ENTRY(upload, cuMemcpyHtoDAsync_v2, Address, const void*, size_t, Stream)                                      \
  ENTRY(download, cuMemcpyDtoHAsync_v2, void*, Address, size_t, Stream)                                          \
  ENTRY(create_stream, cuStreamCreate, Stream*, unsigned)                                                        \
  ENTRY(destroy_stream, cuStreamDestroy_v2, Stream)                                                              \
  ENTRY(wait_for_stream, cuStreamSynchronize, Stream)                                                            \
  ENTRY(get_capture_status, cuStreamIsCapturing, Stream, CaptureStatus*)                                         \
  ENTRY(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, CaptureMode*)                                  \
  ENTRY(begin_capture, cuStreamBeginCapture_v2, Stream, CaptureMode)                                             \
  ENTRY(end_capture, cuStreamEndCapture, Stream, Graph*)                                                         \
  ENTRY(instantiate_graph, cuGraphInstantiateWithFlags, ReadyGraph*, Graph, unsigned long long)                  \
  ENTRY(launch_graph, cuGraphLaunch, ReadyGraph, Stream)                                                         \
  ENTRY(destroy_graph, cuGraphDestroy, Graph)                                                                    \
  ENTRY(destroy_ready_graph, cuGraphExecDestroy, ReadyGraph)                                                     \
  ENTRY(create_event, cuEventCreate, Event*, unsigned)                                                           \
  ENTRY(record_event, cuEventRecord, Event, Stream)                                                              \
  ENTRY(get_milliseconds, cuEventElapsedTime, float*, Event, Event)                                              \
  ENTRY(destroy_event, cuEventDestroy_v2, Event)                                                                 \
  ENTRY(encode_tiled_map, cuTensorMapEncodeTiled, void*, MapElement, uint32_t, void*, const uint64_t*,           \
        const uint64_t*, const uint32_t*, const uint32_t*, MapInterleave, MapSwizzle, MapPromotion, MapFill)     \
  ENTRY(encode_im2col_map, cuTensorMapEncodeIm2col, void*, MapElement, uint32_t, void*, const uint64_t*,         \
        const uint64_t*, const int*, const int*, uint32_t, uint32_t, const uint32_t*, MapInterleave, MapSwizzle, \
        MapPromotion, MapFill)

struct Driver {
#define TILEWRIGHT_DECLARE(member, symbol, ...) Result (*member)(__VA_ARGS__) = nullptr;
  TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_DECLARE)
#undef TILEWRIGHT_DECLARE

  int version = 0;  // 12040 for CUDA 12.4

  /// Turns a failure into an Error with a way out. `action` completes "cannot ...".
  void check(Result result, std::string_view action) const {
    if (result != Result::Success) fail_call(result, action);
  }
  [[noreturn]] void fail_call(Result result, std::string_view action) const;
};

/// Loads and starts the driver at the first call. Fails with `device`, saying what to do, where there is no driver or
/// no GPU, and as `require_unforked` does.
const Driver& driver();

/// Fails with `device` in a child of a process that had started the driver, where the driver must not be called.
void require_unforked();

}  // namespace tw::cuda
