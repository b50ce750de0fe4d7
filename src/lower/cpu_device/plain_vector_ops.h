#pragma once

#include "expr/expr.h"

namespace tw {

/// An elementwise operation on vectors in terms of those that OpenCL C has, or nothing if it must go a lane at a time.
///
/// What remains may have less than the language's meaning, which is all that its operands need: a signed operation
/// does not overflow, a shift's count is in range, a division is unsigned and not by 0, and a float that is cast to an
/// integer fits it. No cast is to or from `bool`, which has `Not`, `And`, `Or`, `Xor` and `Select` alone.
Expr in_plain_vector_ops(const Expr& node);

}  // namespace tw
