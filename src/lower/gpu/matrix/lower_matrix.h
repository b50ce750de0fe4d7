#pragma once

#include "lower/gpu/kernel_builder.h"

namespace tw {

/// The launch for a statement in which an operation has an `instruction`. It leaves `loop_indices` to the caller.
GpuKernel lower_matrix_launch(const TileStatement& statement, const GpuContext& context);

}  // namespace tw
