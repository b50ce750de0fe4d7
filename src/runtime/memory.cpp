#include "runtime/memory.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <new>
#include <optional>
#include <string>

#include "support/diagnostic.h"
#include "support/fork.h"
#include "support/integer.h"
#include "target/process_limits.h"

namespace tw {
namespace {

constexpr int64_t kAlignment = 64;
// Below this, malloc keeps freed memory by itself.
constexpr int64_t kSmallestPooled = 32 << 10;
constexpr int64_t kPoolBytes = 256 << 20;
constexpr size_t kPoolBlocks = 16;
// Asking Linux for the free memory takes about 100 us, which only the page faults of a larger block hide.
constexpr int64_t kUncheckedBytes = 16 << 20;
constexpr int64_t kAddressSpaceBytes = int64_t{1} << 56;

/// Lies just before a block's data.
struct Header {
  void* start;
  int64_t capacity;
  size_t mapped_bytes;  // 0 for memory from malloc
};

const Header& header_of(const std::byte* data) { return *reinterpret_cast<const Header*>(data - sizeof(Header)); }

std::byte* place(const Header& header, int64_t alignment) {
  std::byte* data = static_cast<std::byte*>(header.start) + sizeof(Header);
  data += -reinterpret_cast<uintptr_t>(data) % static_cast<uintptr_t>(alignment);
  new (data - sizeof(Header)) Header(header);
  return data;
}

std::byte* obtain(int64_t bytes) {
  if (bytes < kHugePageBytes) {
    void* start = std::malloc(static_cast<size_t>(bytes + kAlignment) + sizeof(Header));
    return start == nullptr ? nullptr : place({start, bytes, 0}, kAlignment);
  }
  const int64_t capacity = round_up(bytes, getpagesize());
  const auto mapped_bytes = static_cast<size_t>(capacity + kHugePageBytes);
  void* start = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  std::byte* data = place({start, capacity, mapped_bytes}, kHugePageBytes);
  madvise(data, static_cast<size_t>(capacity), MADV_HUGEPAGE);
  return data;
}

void give_back(std::byte* data) {
  const Header header = header_of(data);
  if (header.mapped_bytes == 0) {
    std::free(header.start);
  } else {
    munmap(header.start, header.mapped_bytes);
  }
}

/// Freed blocks, the oldest first.
class Pool {
 public:
  /// The newest block that fits closely, since that one is likeliest to be in the caches still.
  std::byte* take(int64_t bytes) {
    const auto lock = lock_process_state();
    for (size_t position = count_; position-- > 0;) {
      const int64_t capacity = header_of(blocks_[position]).capacity;
      if (capacity >= bytes && capacity - bytes <= bytes / 4) return remove(position);
    }
    return nullptr;
  }

  void keep(std::byte* data) {
    while (std::byte* oldest = keep_or_make_room(data)) give_back(oldest);
  }

  void drain() {
    while (std::byte* oldest = take_oldest()) give_back(oldest);
  }

  [[nodiscard]] int64_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

 private:
  std::byte* keep_or_make_room(std::byte* data) {
    const auto lock = lock_process_state();
    const int64_t total = bytes() + header_of(data).capacity;
    if (count_ == kPoolBlocks || total > kPoolBytes) return remove(0);
    blocks_[count_++] = data;
    bytes_.store(total, std::memory_order_relaxed);
    return nullptr;
  }

  std::byte* take_oldest() {
    const auto lock = lock_process_state();
    return count_ == 0 ? nullptr : remove(0);
  }

  std::byte* remove(size_t position) {
    std::byte* data = blocks_[position];
    std::copy(blocks_.begin() + position + 1, blocks_.begin() + count_, blocks_.begin() + position);
    --count_;
    bytes_.store(bytes() - header_of(data).capacity, std::memory_order_relaxed);
    return data;
  }

  std::array<std::byte*, kPoolBlocks> blocks_{};
  size_t count_ = 0;
  std::atomic<int64_t> bytes_ = 0;
};

// It has no destructor, so blocks may be freed at any point of the process's exit.
constinit Pool pool;

[[noreturn]] void fail_for_room(int64_t bytes, std::string_view purpose, std::string_view cause) {
  fail(Code::Resources, fmt::format("needs {} of memory for {}; {}", describe_bytes(bytes), purpose, cause), {},
       "use smaller sizes, or work on the data in parts");
}

void require_fresh_memory(int64_t bytes, std::string_view purpose) {
  if (bytes <= kUncheckedBytes || bytes <= available_memory().value_or(kAddressSpaceBytes)) return;
  pool.drain();
  const int64_t available = available_memory().value_or(kAddressSpaceBytes);
  if (bytes > available) fail_for_room(bytes, purpose, describe_bytes(available) + " is available");
}

}  // namespace

Block::Block(int64_t bytes, std::string_view purpose) {
  if (bytes >= kSmallestPooled) data_ = pool.take(bytes);
  if (data_ != nullptr) return;
  require_fresh_memory(bytes, purpose);
  data_ = obtain(bytes);
  if (data_ != nullptr) return;
  pool.drain();
  data_ = obtain(bytes);
  if (data_ == nullptr) fail_for_room(bytes, purpose, "the operating system refused it");
}

void Block::deallocate(std::byte* data) noexcept {
  const int64_t capacity = header_of(data).capacity;
  if (capacity >= kSmallestPooled && capacity <= kPoolBytes) {
    pool.keep(data);
  } else {
    give_back(data);
  }
}

void require_memory(int64_t bytes, std::string_view purpose) {
  if (bytes > pool.bytes() + kUncheckedBytes) require_fresh_memory(bytes, purpose);
}

std::string describe_bytes(int64_t bytes) {
  if (bytes == INT64_MAX) return "more than 8 EiB";
  auto amount = static_cast<double>(bytes) / 1024;
  std::string_view prefixes = "KMGTPE";
  for (; amount >= 1024; amount /= 1024) prefixes.remove_prefix(1);
  return fmt::format("{:.4g} {}iB", amount, prefixes.front());
}

int64_t pooled_bytes() { return pool.bytes(); }

}  // namespace tw
