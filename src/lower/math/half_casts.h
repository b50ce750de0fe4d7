#pragma once

#include "expr/expr.h"

namespace tw::math {

/// A cast to or from `f16` or `bf16`, by way of `f32` and rounded once. `native_f16` says that the processor converts
/// between `f16` and `f32` itself.
Expr expand_half_cast(ScalarType type, const Expr& value, bool native_f16);

}  // namespace tw::math
