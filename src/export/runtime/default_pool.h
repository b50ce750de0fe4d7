#pragma once

#include <cstddef>
#include <cstdint>

namespace tw::exported {

struct Mapping;

/// A call's use of the threads and the memory that a library keeps for callers who bring none. They are released when
/// the library is unloaded.
class DefaultPool {
 public:
  DefaultPool() = default;
  ~DefaultPool();
  DefaultPool(const DefaultPool&) = delete;
  DefaultPool& operator=(const DefaultPool&) = delete;
  DefaultPool(DefaultPool&&) = delete;
  DefaultPool& operator=(DefaultPool&&) = delete;

  /// Whether the call may use the pool's threads, which it may not while the process is ending.
  bool enter();
  /// One block, until this is destroyed. Null if there is no room.
  void* allocate(int64_t bytes);

 private:
  bool has_entered_ = false;
  bool is_open_ = false;
  void* small_ = nullptr;
  Mapping* large_ = nullptr;
};

/// The cores that the process could use at the first call.
int default_cores();

}  // namespace tw::exported
