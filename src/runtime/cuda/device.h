#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "target/cuda_driver.h"

namespace tw::cuda {

/// What the process keeps for one GPU, until it ends.
struct Device {
  const Driver& driver;
  int ordinal = 0;
  int handle = 0;
  Context context = nullptr;  // the primary one, which PyTorch and CuPy use too
  Stream stream = nullptr;    // for calls on the host's memory
  Pool pool = nullptr;        // null where the GPU has none, as some virtual ones do
};

const Device& open_device(int ordinal);

/// Every use of a device is inside one of these. It makes the device's context this thread's, and keeps what the thread
/// does outside a stream from spoiling a graph that any thread is capturing. Both are undone at its end.
class DeviceScope {
 public:
  explicit DeviceScope(const Device& device);
  ~DeviceScope();
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  DeviceScope(DeviceScope&&) = delete;
  DeviceScope& operator=(DeviceScope&&) = delete;

 private:
  const Driver& driver_;
  bool pushed_ = false;
  CaptureMode other_mode_ = CaptureMode::Relaxed;
};

[[nodiscard]] bool is_capturing(const Device& device, Stream stream);

/// Returns when `stream` is idle. It makes its own scope, and refuses a stream that is being captured.
void wait_for(const Device& device, Stream stream);

/// GPU memory for the work that `stream` is given during this object's life, however late that work runs. It is aligned
/// to 256 bytes and holds anything.
class StreamBlock {
 public:
  /// Fails with `resources`. `purpose` completes "cannot allocate 3 GiB for ...".
  StreamBlock(const Device& device, Stream stream, int64_t bytes, std::string_view purpose);
  ~StreamBlock();
  StreamBlock(StreamBlock&& other) noexcept
      : device_(other.device_), stream_(other.stream_), data_(std::exchange(other.data_, nullptr)) {}
  StreamBlock(const StreamBlock&) = delete;
  StreamBlock& operator=(const StreamBlock&) = delete;
  StreamBlock& operator=(StreamBlock&&) = delete;

  [[nodiscard]] Address data() const { return data_; }
  /// Forgets the memory, for when the driver can no longer be called.
  void abandon() { data_ = nullptr; }

 private:
  const Device& device_;
  Stream stream_;
  Address data_ = nullptr;
};

}  // namespace tw::cuda
