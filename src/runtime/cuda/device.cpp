#include "runtime/cuda/device.h"

#include <fmt/core.h>

#include <map>
#include <mutex>

#include "runtime/memory.h"
#include "support/diagnostic.h"
#include "support/fork.h"

namespace tw::cuda {
namespace {

/// The pool keeps up to this fraction of the GPU's memory between calls. No other library can use what it keeps.
constexpr size_t kPoolShare = 16;

void create_pool(Device& device) {
  const Driver& driver = device.driver;
  constexpr std::string_view kAction = "create a pool of GPU memory";
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  driver.check(driver.get_memory(&free_bytes, &total_bytes), kAction);
  const PoolProperties properties{.ordinal = device.ordinal};
  driver.check(driver.create_pool(&device.pool, &properties), kAction);
  uint64_t kept_bytes = total_bytes / kPoolShare;
  driver.check(driver.set_pool_attribute(device.pool, PoolAttribute::ReleaseThreshold, &kept_bytes), kAction);
}

Device start_device(const Driver& driver, int ordinal) {
  const std::string action = fmt::format("start cuda:{}", ordinal);
  Device device{.driver = driver, .ordinal = ordinal};
  driver.check(driver.get_device(&device.handle, ordinal), action);
  driver.check(driver.retain_primary_context(&device.context, device.handle), action);
  const DeviceScope scope(device);
  // A blocking stream would wait for the default one, and could not be used while a graph is captured.
  driver.check(driver.create_stream(&device.stream, kNonBlockingStream), action);
  int has_pools = 0;
  driver.check(driver.get_device_attribute(&has_pools, DeviceAttribute::HasMemoryPools, device.handle), action);
  if (has_pools != 0) create_pool(device);
  return device;
}

[[noreturn]] void fail_allocation(const Device& device, Result result, int64_t bytes, std::string_view purpose) {
  std::string action = fmt::format("allocate {} on cuda:{} for {}", describe_bytes(bytes), device.ordinal, purpose);
  size_t free_bytes = 0;
  size_t total_bytes = 0;
  if (device.driver.get_memory(&free_bytes, &total_bytes) == Result::Success) {
    action += fmt::format(", with {} free", describe_bytes(static_cast<int64_t>(free_bytes)));
    // The driver calls a size far beyond the GPU's an invalid value.
    if (static_cast<size_t>(bytes) > total_bytes) result = Result::OutOfMemory;
  }
  device.driver.fail_call(result, action);
}

}  // namespace

const Device& open_device(int ordinal) {
  const Driver& loaded = driver();
  const ForkDelay delay;
  static std::mutex mutex;
  // Never destroyed, as other threads may still call kernels while the process ends.
  static auto& devices = *new std::map<int, Device>;
  const std::lock_guard lock(mutex);
  if (!devices.contains(ordinal)) devices.emplace(ordinal, start_device(loaded, ordinal));
  return devices.at(ordinal);
}

DeviceScope::DeviceScope(const Device& device) : driver_(device.driver) {
  require_unforked();
  Context current = nullptr;
  driver_.check(driver_.get_context(&current), "read the thread's CUDA context");
  if (current != device.context) {
    driver_.check(driver_.push_context(device.context), "enter the GPU's context");
    pushed_ = true;
  }
  driver_.exchange_capture_mode(&other_mode_);
}

DeviceScope::~DeviceScope() {
  driver_.exchange_capture_mode(&other_mode_);
  Context popped = nullptr;
  if (pushed_) driver_.pop_context(&popped);
}

bool is_capturing(const Device& device, Stream stream) {
  CaptureStatus status = CaptureStatus::None;
  device.driver.check(device.driver.get_capture_status(stream, &status), "use the current stream");
  return status != CaptureStatus::None;
}

void wait_for(const Device& device, Stream stream) {
  const DeviceScope scope(device);
  if (is_capturing(device, stream)) {
    fail(Code::Device, "the tensors' libraries work on different streams, and a graph cannot capture a wait for one",
         {}, "pass the tensors of one library, or make the capturing stream the current one in each");
  }
  device.driver.check(device.driver.wait_for_stream(stream), "wait for the GPU");
}

StreamBlock::StreamBlock(const Device& device, Stream stream, int64_t bytes, std::string_view purpose)
    : device_(device), stream_(stream) {
  if (bytes == 0) return;
  if (device.pool == nullptr && is_capturing(device, stream)) {
    fail(Code::Unsupported,
         fmt::format("cuda:{} has no stream-ordered memory, which a graph needs for {}", device.ordinal, purpose), {},
         "call this kernel outside the graph");
  }
  const auto size = static_cast<size_t>(bytes);
  const Result result = device.pool == nullptr ? device.driver.allocate(&data_, size)
                                               : device.driver.allocate_in_stream(&data_, size, device.pool, stream);
  if (result != Result::Success) fail_allocation(device, result, bytes, purpose);
}

// These fail only after an error that the next call reports.
StreamBlock::~StreamBlock() {
  if (data_ == nullptr) return;
  if (device_.pool != nullptr) {
    device_.driver.deallocate_in_stream(data_, stream_);
  } else {
    device_.driver.wait_for_stream(stream_);
    device_.driver.deallocate(data_);
  }
}

}  // namespace tw::cuda
