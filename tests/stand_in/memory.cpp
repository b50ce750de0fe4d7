#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "machine.h"

using namespace stand_in;

namespace {

std::byte* pointer_to(CUdeviceptr address) { return std::bit_cast<std::byte*>(address); }

size_t free_bytes() {
  size_t bytes = kMemoryBytes;
  for (const auto& [start, allocation] : machine().allocations) {
    if (allocation.context == current_context()) bytes -= allocation.bytes;
  }
  return bytes;
}

std::byte* allocate(size_t bytes, bool usable) {
  require(bytes > 0);
  require(bytes <= free_bytes(), CUDA_ERROR_OUT_OF_MEMORY);
  auto* start = static_cast<std::byte*>(mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memset(start, 0xFF, bytes);
  mprotect(start, bytes, PROT_NONE);
  machine().allocations[start] = {.context = current_context(), .bytes = bytes, .usable = usable};
  return start;
}

void release(std::byte* start) {
  require(machine().allocations.contains(start));
  munmap(start, machine().allocations[start].bytes);
  machine().allocations.erase(start);
}

/// For a stream's work, at its turn.
std::byte* usable_range(CUdeviceptr address, size_t bytes) {
  const auto after = machine().allocations.upper_bound(pointer_to(address));
  require(after != machine().allocations.begin());
  const auto& [start, allocation] = *std::prev(after);
  require(allocation.usable && allocation.context == current_context() &&
          pointer_to(address) + bytes <= start + allocation.bytes);
  return pointer_to(address);
}

CUstream_st& stream_outside_capture(CUstream handle) {
  CUstream_st& stream = find_stream(handle);
  require(stream.capture == CU_STREAM_CAPTURE_STATUS_NONE, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return stream;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name): NVIDIA's names

struct CUmemPoolHandle_st {
  CUcontext context = nullptr;
  cuuint64_t kept_bytes = 0;
};

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return serve([&] {
    *free = free_bytes();
    *total = kMemoryBytes;
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return serve([&] {
    note_unsafe_call();
    *address = std::bit_cast<CUdeviceptr>(allocate(bytes, true));
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return serve([&] {
    note_unsafe_call();
    release(pointer_to(address));
  });
}

CUresult cuMemPoolCreate(CUmemoryPool* pool, const CUmemPoolProps* properties) {
  return serve([&] {
    note_unsafe_call();
    require(setting("STAND_IN_NO_POOLS", 0) == 0, CUDA_ERROR_NOT_SUPPORTED);
    require(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
            properties->handleTypes == CU_MEM_HANDLE_TYPE_NONE &&
            properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE && properties->win32SecurityAttributes == nullptr);
    *pool = new CUmemPoolHandle_st{.context = device_context(properties->location.id)};
  });
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  return serve([&] {
    require(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
    pool->kept_bytes = *static_cast<cuuint64_t*>(value);
  });
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream handle) {
  return serve([&] {
    CUstream_st& stream = find_stream(handle);
    require(pool->context == stream.context && pool->kept_bytes > 0);
    if (stream.capture == CU_STREAM_CAPTURE_STATUS_NONE) note_unsafe_call();
    std::byte* start = allocate(bytes, false);
    enqueue(stream, [start, bytes] {
      machine().allocations.at(start).usable = true;
      std::memset(start, 0xFF, bytes);
    });
    *address = std::bit_cast<CUdeviceptr>(start);
  });
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  return serve([&] {
    CUstream_st& stream = find_stream(handle);
    std::byte* start = pointer_to(address);
    require(machine().allocations.contains(start));
    if (stream.capture == CU_STREAM_CAPTURE_STATUS_NONE) {
      note_unsafe_call();
      enqueue(stream, [start] { release(start); });
    } else {
      // A graph keeps its addresses for its next launch.
      enqueue(stream, [start] { machine().allocations.at(start).usable = false; });
    }
  });
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char value, size_t bytes, CUstream stream) {
  return serve([&] { enqueue(find_stream(stream), [=] { std::memset(usable_range(address, bytes), value, bytes); }); });
}

// The host's memory is pageable: an upload takes its bytes at once, and a download waits for the stream.

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return serve([&] {
    enqueue(stream_outside_capture(stream), [to, copy = std::string(static_cast<const char*>(from), bytes)] {
      std::memcpy(usable_range(to, copy.size()), copy.data(), copy.size());
    });
  });
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return serve([&] {
    enqueue(stream_outside_capture(stream), [=] { std::memcpy(to, usable_range(from, bytes), bytes); });
    finish(find_stream(stream));
  });
}

// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
