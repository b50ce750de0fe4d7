#pragma once

#include "expr/expr.h"
#include "target/target.h"

namespace tw {

/// Rewrites a scalar expression so that what the processor has no instruction for becomes branch-free arithmetic, which
/// vectorises like any other: the real functions, `**`, `//` and `%` of floats, and casts of `f16` and `bf16`.
///
/// Three things may remain. A cast between `f16` and `f32` stays where the processor has one. A real function from
/// `Exp` to `Erf`, `Pow` or `Atan2` of floats that remains is a call of the C library, a lane at a time; as a branch of
/// a Select it is skipped unless a lane takes it, so it suits rare arguments. `Mod` of floats that remains is `fmod`.
Expr expand_math(const Expr& expr, const CpuDescription& cpu);

/// The same for a GPU, whose code generator has every operation. Only those become formulas for which its own are
/// slower, or not certain to be within 4 ulp.
Expr expand_gpu_math(const Expr& expr);

}  // namespace tw
