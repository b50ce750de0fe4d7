#pragma once

#include "expr/expr.h"
#include "support/integer.h"

namespace tw {

/// The bytes that the elements of a buffer with a constant shape take, saturating.
inline int64_t bytes_of(const Buffer& buffer) { return saturating_mul(element_count(buffer), bytes_of(buffer->type)); }

}  // namespace tw
