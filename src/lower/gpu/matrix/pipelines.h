#pragma once

#include <functional>

#include "lower/gpu/kernel_builder.h"
#include "lower/gpu/matrix/matrix_launch.h"

namespace tw {

// The two ways in which a block keeps its stages full. `stages_end` is where the operands' shared memory ends.

/// Every thread copies and multiplies, and a barrier for the whole block ends each turn.
void emit_lockstep_pipeline(KernelBuilder& builder, const MatrixLaunch& launch);
/// One warpgroup copies and the others multiply, with two barriers in shared memory for each stage.
void emit_role_pipeline(KernelBuilder& builder, const MatrixLaunch& launch, int64_t stages_end);

/// How many tiles this block takes.
Expr tile_count(KernelBuilder& builder, const MatrixLaunch& launch);
/// Emits `body` for the tiles of this block, with the grid's indices named: for every `step`th of them from `first`.
/// It is given the tile's number among the block's.
void for_each_tile(KernelBuilder& builder, const MatrixLaunch& launch, const Expr& first, int64_t step,
                   const std::function<void(const Expr& number)>& body);

}  // namespace tw
