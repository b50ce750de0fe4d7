#include "program/zeroed_memory.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "support/integer.h"

namespace tw {

ZeroedMemory allocate_zeroed(int64_t count, int64_t item_bytes, const Buffer& tensor) {
  static const int64_t machine_bytes = saturating_mul(sysconf(_SC_PHYS_PAGES), sysconf(_SC_PAGESIZE));
  const int64_t bytes = saturating_mul(std::max<int64_t>(count, 1), item_bytes);
  // The system may promise more than it has, and end the process once the pages are touched.
  void* memory = bytes <= machine_bytes ? std::calloc(static_cast<size_t>(bytes), 1) : nullptr;
  if (memory == nullptr) {
    fail(Code::Resources,
         fmt::format("cannot allocate {} bytes to evaluate '{}'; this machine has {}", bytes, tensor->name,
                     machine_bytes),
         tensor->loc, "use smaller sizes: the reference evaluation stores tensors that a compiled kernel fuses away");
  }
  return ZeroedMemory(static_cast<std::byte*>(memory));
}

}  // namespace tw
