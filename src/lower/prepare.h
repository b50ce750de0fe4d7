#pragma once

#include "expr/expr.h"
#include "target/target.h"

namespace tw {

/// As a feature of a processor: its code is for an OpenCL driver, which may lack `f64`.
constexpr const char* kThroughOpenCl = "opencl";

/// Replaces each Load by a scalar Read of its element's offset.
Expr flatten(const Expr& expr);

/// A Tile IR expression as the vectoriser takes it: flat, with multiplies fused into adds and the maths expanded.
Expr prepare(const Expr& expr, const CpuDescription& cpu);
Expr prepare(const Expr& expr, const GpuDescription& gpu);

/// `expr`, an `i64`, computed in `i32`; nothing unless its range and those of its operands allow that. Vectors of `i32`
/// have twice the lanes, and multiplies and conversions that those of `i64` lack.
Expr narrow_index(const Expr& expr);

}  // namespace tw
