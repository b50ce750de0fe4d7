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
/// Unless `may_widen`, and given a fused multiply-add, a function of `f32`s uses no `f64`.
Expr expand_math(const Expr& expr, const CpuDescription& cpu, bool may_widen = true);
/// One real function, `**`, `//` or `%` of floats in that way, and any other node as it is.
Expr expand_real(const Expr& node, bool fused, bool may_widen);

/// The same for a GPU, whose code generator has every operation. Only those become formulas for which its own are
/// slower, or not certain to be within 4 ulp.
Expr expand_gpu_math(const Expr& expr);

/// Only the powers that a constant exponent makes short: OpenCL's code generator has a function for all the rest.
Expr expand_short_powers(const Expr& expr);

}  // namespace tw
