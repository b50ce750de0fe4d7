#pragma once

#include "lower/gpu/kernel_builder.h"

namespace tw {

/// Whether a statement that has a matrix instruction holds other reductions too, as `online` leaves them.
bool is_online_launch(const TileStatement& statement);

/// A launch whose loop holds products with maps and row reductions between them, all on registers.
GpuKernel lower_online_launch(const TileStatement& statement, const GpuContext& context);

}  // namespace tw
