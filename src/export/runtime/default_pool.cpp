#include "export/runtime/default_pool.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <cstdlib>
#include <new>

#include "export/runtime/call.h"
#include "runtime/memory.h"
#include "runtime/thread_pool.h"
#include "support/integer.h"
#include "target/process_limits.h"

namespace tw::exported {

/// Lies at the start of what it describes.
struct Mapping {
  size_t mapped_bytes;
  int64_t capacity;

  std::byte* data() { return align_up(this + 1, kHugePageBytes); }
};

namespace {

// Packed panels fill the second-level cache evenly only in huge pages.
constexpr int64_t kSmallestMapped = 128 << 10;
constexpr int64_t kMostKeptBytes = 256 << 20;
constexpr int64_t kAddressSpaceBytes = int64_t{1} << 56;
constexpr int kClosed = 1 << 30;

constinit std::atomic<int> visitors = 0;  // with kClosed
constinit std::array<std::atomic<Mapping*>, 16> kept{};
constinit std::atomic<int64_t> kept_bytes = 0;
constinit std::atomic<int> known_cores = 0;

void unmap(Mapping* mapping) { munmap(mapping, mapping->mapped_bytes); }

Mapping* map(int64_t bytes) {
  if (bytes > kAddressSpaceBytes) return nullptr;
  const int64_t capacity = round_up(bytes, kHugePageBytes);
  const auto mapped_bytes = static_cast<size_t>(capacity + kHugePageBytes);
  void* start = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  auto* mapping = new (start) Mapping{mapped_bytes, capacity};
  madvise(mapping->data(), static_cast<size_t>(capacity), MADV_HUGEPAGE);
  return mapping;
}

Mapping* take_kept() {
  for (std::atomic<Mapping*>& slot : kept) {
    Mapping* mapping = slot.load() == nullptr ? nullptr : slot.exchange(nullptr);
    if (mapping == nullptr) continue;
    kept_bytes -= mapping->capacity;
    return mapping;
  }
  return nullptr;
}

void keep(Mapping* mapping) {
  const int64_t capacity = mapping->capacity;
  if (kept_bytes.fetch_add(capacity) + capacity <= kMostKeptBytes) {
    for (std::atomic<Mapping*>& slot : kept) {
      if (Mapping* vacant = nullptr; slot.compare_exchange_strong(vacant, mapping)) return;
    }
  }
  kept_bytes -= capacity;
  unmap(mapping);
}

/// The numbers that a file starts with; 0 for each that is absent, as with "max".
std::array<int64_t, 2> read_numbers(const char* path) {
  std::array<int64_t, 2> numbers{};
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return numbers;
  std::array<char, 64> text{};
  const char* end = text.data() + std::max<ssize_t>(read(file, text.data(), text.size()), 0);
  close(file);
  const char* rest = std::from_chars(text.data(), end, numbers[0]).ptr;
  if (rest != end) std::from_chars(rest + 1, end, numbers[1]);
  return numbers;
}

/// Only a container's own quota counts, and not those of groups that it cannot see at the root.
int count_cores() {
  cpu_set_t mask;
  int64_t cores = sched_getaffinity(0, sizeof mask, &mask) == 0 ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
  auto [quota, period] = read_numbers("/sys/fs/cgroup/cpu.max");
  if (period == 0) {
    quota = read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_quota_us")[0];
    period = read_numbers("/sys/fs/cgroup/cpu/cpu.cfs_period_us")[0];
  }
  if (quota > 0 && period > 0) cores = std::min(cores, ceil_div(quota, period));
  return static_cast<int>(std::clamp<int64_t>(cores, 1, kMaxThreads));
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  visitors &= kClosed;
  known_cores = 0;
});

/// Calls can be in progress only if the process is ending, and then nothing needs to be released.
[[gnu::destructor]] void close_pool() {
  if (visitors.fetch_or(kClosed) != 0) return;
  stop_workers();
  while (Mapping* mapping = take_kept()) unmap(mapping);
}

}  // namespace

bool DefaultPool::enter() {
  if (!has_entered_) is_open_ = (visitors++ & kClosed) == 0;
  has_entered_ = true;
  return is_open_;
}

void* DefaultPool::allocate(int64_t bytes) {
  if (bytes < kSmallestMapped) return small_ = std::malloc(static_cast<size_t>(bytes));
  large_ = enter() ? take_kept() : nullptr;
  if (large_ != nullptr && large_->capacity >= bytes) return large_->data();
  // So the blocks grow to what the largest call needs.
  if (large_ != nullptr) unmap(large_);
  large_ = map(bytes);
  return large_ == nullptr ? nullptr : large_->data();
}

DefaultPool::~DefaultPool() {
  std::free(small_);
  if (large_ != nullptr) (is_open_ ? keep : unmap)(large_);
  if (has_entered_) --visitors;
}

int default_cores() {
  if (known_cores.load(std::memory_order_relaxed) == 0) known_cores = count_cores();
  return known_cores.load(std::memory_order_relaxed);
}

}  // namespace tw::exported
