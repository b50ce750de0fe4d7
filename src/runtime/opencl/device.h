#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

namespace tw::opencl {

/// What the process keeps for one device, until it ends: a context, and one queue that all threads share and that does
/// its work in order.
struct Device;

const Device& open_device(int ordinal);

/// Returns when the queue has done all that it was given.
void wait_for(const Device& device);

/// Memory on a device. Work that uses it may still be in the queue when it is destroyed.
class Memory {
 public:
  /// It holds anything. Fails with `resources`; `purpose` completes "cannot allocate 3 GiB for ...".
  Memory(const Device& device, int64_t bytes, std::string_view purpose);
  /// Stands for `host`, which must be usable in place, and must outlive the work on it.
  Memory(const Device& device, std::byte* host, int64_t bytes, bool is_written, std::string_view purpose);
  ~Memory();
  Memory(Memory&& other) noexcept : device_(other.device_), handle_(std::exchange(other.handle_, {})) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  Memory& operator=(Memory&&) = delete;

  /// Whether the device is the host's own processor, and can work on these bytes where they lie.
  [[nodiscard]] static bool is_usable_in_place(const Device& device, const std::byte* host, int64_t bytes);

  /// What a plan takes in place of an address. It is opaque, and takes no offset.
  [[nodiscard]] std::byte* handle() const { return handle_; }

  /// These copy its first bytes, after the work that is in the queue, and return when that is done.
  void upload(const std::byte* from, int64_t bytes) const;
  void download(std::byte* to, int64_t bytes) const;

 private:
  const Device& device_;
  std::byte* handle_ = nullptr;
};

}  // namespace tw::opencl
