#pragma once

#include "expr/expr.h"
#include "support/integer.h"

namespace tw {

/// The bytes that the elements of a buffer with a constant shape take, saturating.
inline int64_t bytes_of(const Buffer& buffer) { return saturating_mul(element_count(buffer), bytes_of(buffer->type)); }

inline std::vector<int64_t> byte_strides_of(const Buffer& buffer) {
  std::vector<int64_t> strides = strides_of(buffer);
  for (int64_t& stride : strides) stride *= bytes_of(buffer->type);
  return strides;
}

}  // namespace tw
