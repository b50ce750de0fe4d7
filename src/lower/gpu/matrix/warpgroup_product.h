#pragma once

#include "lower/gpu/matrix/multiplier.h"

namespace tw {

/// Starts the `wgmma`s of one stage, as one group. Those of turn 0 set the totals, and the others add to them.
void start_warpgroup_products(KernelBuilder& builder, const MatrixLaunch& launch, const Accumulators& totals,
                              const Expr& turn, const Expr& stage);

}  // namespace tw
