#pragma once

#include "lower/gpu/matrix/multiplier.h"

namespace tw {

/// Starts the `wgmma`s of a whole product, which the caller fences and commits. They add to the totals if
/// `accumulates`, and else set them.
void start_warpgroup_products(KernelBuilder& builder, const GpuTile& tile, const Accumulators& totals,
                              const Factor& left, const Factor& right, const Expr& accumulates);

}  // namespace tw
