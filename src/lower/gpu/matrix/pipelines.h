#pragma once

#include "lower/gpu/kernel_builder.h"
#include "lower/gpu/matrix/matrix_launch.h"

namespace tw {

// The two ways in which a block keeps its stages full. `stages_end` is where the operands' shared memory ends.

/// Every thread copies and multiplies, and a barrier for the whole block ends each turn.
void emit_lockstep_pipeline(KernelBuilder& builder, const MatrixLaunch& launch);
/// One warpgroup copies and the others multiply, with two barriers in shared memory for each stage.
void emit_role_pipeline(KernelBuilder& builder, const MatrixLaunch& launch, int64_t stages_end);

}  // namespace tw
