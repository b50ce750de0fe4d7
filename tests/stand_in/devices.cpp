#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "machine.h"

using namespace stand_in;

namespace {

int attribute_of(const tw::GpuDescription& gpu, CUdevice_attribute attribute) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return gpu.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return gpu.capability % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return gpu.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return gpu.max_threads;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return static_cast<int>(gpu.shared_bytes);
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return static_cast<int>(gpu.l2_bytes);
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return gpu.multiprocessor_threads;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return gpu.multiprocessor_blocks;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return gpu.multiprocessor_registers;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return static_cast<int>(gpu.multiprocessor_shared_bytes);
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED: return 1 - setting("STAND_IN_NO_POOLS", 0);
    default: require(false); return 0;
  }
}

void add_gpu(int capability) {
  CUctx_st& context = machine().contexts.emplace_back();
  context.ordinal = static_cast<int>(machine().contexts.size()) - 1;
  context.gpu = tw::find_target("cuda:sm_" + std::to_string(std::max(capability, 75))).gpu;
  context.gpu.capability = capability;
  context.gpu.multiprocessors = 2;
  context.default_stream.context = &context;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's names

CUresult cuInit(unsigned flags) {
  return serve([&] {
    require(flags == 0);
    if (!machine().contexts.empty()) return;
    const char* text = std::getenv("STAND_IN_GPUS");
    std::istringstream capabilities(text == nullptr ? "" : text);
    for (std::string capability; std::getline(capabilities, capability, ',');) add_gpu(std::stoi(capability));
    require(!machine().contexts.empty(), CUDA_ERROR_NO_DEVICE);
  });
}

CUresult cuDriverGetVersion(int* version) {
  return serve([&] { *version = setting("STAND_IN_VERSION", CUDA_VERSION); });
}

CUresult cuGetErrorName(CUresult error, const char** name) {
  static thread_local std::string text;
  text = "CUDA_ERROR_" + std::to_string(error);
  *name = error > CUDA_ERROR_UNKNOWN ? nullptr : text.c_str();
  return *name == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** words) {
  *words = "the stand-in refused";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  return serve([&] {
    device_context(0);
    *count = static_cast<int>(machine().contexts.size());
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return serve([&] { *device = device_context(ordinal)->ordinal; });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return serve(
      [&] { std::snprintf(name, static_cast<size_t>(length), "Stand-in %d", device_context(device)->ordinal); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return serve([&] { *value = attribute_of(device_context(device)->gpu, attribute); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return serve([&] { *context = device_context(device); });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return serve([&] { *context = context_stack().empty() ? nullptr : context_stack().back(); });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return serve([&] {
    require(context != nullptr);
    context_stack().push_back(context);
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return serve([&] {
    require(!context_stack().empty(), CUDA_ERROR_INVALID_CONTEXT);
    if (context != nullptr) *context = context_stack().back();
    context_stack().pop_back();
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

/// How often a function has been called, by its name without a version.
extern "C" [[gnu::visibility("default")]] int stand_in_calls(const char* function) {
  int count = 0;
  serve([&] { count = machine().calls[function]; });
  return count;
}
