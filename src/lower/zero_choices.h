#pragma once

#include "expr/expr.h"

namespace tw {

/// The same value, with no choice between a float and a zero that rests on comparing the float with a zero, where
/// either zero is negative. LLVM 15, which is in OpenCL drivers, takes that for a minimum or a maximum and loses the
/// sign. Such a comparison becomes one with the float next to zero.
Expr protect_zero_choices(const Expr& expr);

}  // namespace tw
