#pragma once

#include <functional>

#include "target/ascend.h"
#include "tile/tile_ir.h"

namespace tw::ascend {

/// Fails with `unsupported` if the program uses a type that neither chip has.
void require_known_types(const TileProgram& program, const AscendDescription& chip);

/// That of its first Load, as no other node has one.
SourceLoc place_of(const Expr& expr);

/// Fails with `unsupported`, naming the node's operation and type. `way_out` names the chip that has it.
[[noreturn]] void refuse(const Expr& node, const AscendDescription& chip, std::string_view way_out,
                         std::string_view hint = "docs/ascend.md lists what each chip has");

/// A function of `f32`s as plain arithmetic, or nothing if it is plain already. Fails with `unsupported` if no formula
/// is accurate enough.
Expr expand_function(const Expr& node, const AscendDescription& chip);

/// Gives the result of a coarse instruction, `vrec` or `vrsqrt`.
using Estimate = std::function<Expr(const char* instruction, const Expr& operand)>;

/// What the vector unit has no instruction for, in terms that are nearer to those it has; or nothing.
Expr compose(const Expr& node, const AscendDescription& chip, const Estimate& estimate);

/// An `i32` that is all ones where the condition holds, and else 0.
Expr mask_of(const Expr& condition);
/// One of two 32-bit values, by such a mask.
Expr blend(const Expr& mask, const Expr& if_set, const Expr& if_clear);

/// Whether it is worked out from indices alone, in integers.
bool is_index_arithmetic(const Expr& expr);

}  // namespace tw::ascend
