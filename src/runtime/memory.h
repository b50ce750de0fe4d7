#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace tw {

/// A block of at least this size starts on a multiple of it, and asks for huge pages.
constexpr int64_t kHugePageBytes = 2 << 20;

/// Memory for a result or for scratch, aligned to 64 bytes and holding anything. Large blocks return to a bounded pool,
/// so that a warm call pays no page faults.
class Block {
 public:
  Block() = default;
  /// Fails with `resources` when the machine has no room. `purpose` completes "needs 3 GiB for ...".
  Block(int64_t bytes, std::string_view purpose);
  ~Block() {
    if (data_ != nullptr) deallocate(data_);
  }
  Block(Block&& other) noexcept : data_(other.release()) {}
  Block& operator=(Block&& other) noexcept {
    std::swap(data_, other.data_);
    return *this;
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  [[nodiscard]] std::byte* data() const { return data_; }
  /// Gives up the memory, which the caller later hands to `deallocate`.
  [[nodiscard]] std::byte* release() { return std::exchange(data_, nullptr); }

  static void deallocate(std::byte* data) noexcept;

 private:
  std::byte* data_ = nullptr;
};

/// Fails with `resources` unless the machine and the process's control group have room for `bytes` more. Fresh blocks
/// take no room until they are written, so ask for the sum before allocating several.
void require_memory(int64_t bytes, std::string_view purpose);

/// "1.5 GiB".
std::string describe_bytes(int64_t bytes);

/// The bytes that the pool holds for later calls.
int64_t pooled_bytes();

}  // namespace tw
