#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>

#include "expr/expr.h"

namespace tw {

struct FreeMemory {
  void operator()(std::byte* memory) const { std::free(memory); }
};
using ZeroedMemory = std::unique_ptr<std::byte, FreeMemory>;

/// Room for `count` items that stand for the elements of `tensor`. Pages that are never touched cost nothing. Fails
/// with `resources`.
ZeroedMemory allocate_zeroed(int64_t count, int64_t item_bytes, const Buffer& tensor);

}  // namespace tw
