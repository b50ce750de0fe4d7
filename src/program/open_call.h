#pragma once

#include <cstdint>

namespace tw {

/// Code with open sizes takes one more address in `CpuCall::data`, after the results: that of an array of `int64_t`,
/// with these fields and then the sizes in their order.
///
/// A call runs the entry twice. With `kIsQuery` set to 1, it touches only this array, and sets the other fields. If
/// `kRefusal` is then 0, the caller provides that scratch memory and runs it with `kIsQuery` set to 0.
enum OpenCallField : uint8_t {
  kIsQuery,
  kRefusal,      // 0, or 1 more than the position of the first `SizeRule` that does not hold
  kSharedBytes,  // as in `ScratchSizes`, and at most 2^61
  kThreadBytes,
  kFirstOpenSize,
};

}  // namespace tw
