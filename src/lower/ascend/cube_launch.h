#pragma once

#include <memory>

#include "lower/ascend/contraction.h"
#include "lower/ascend/tiling.h"

namespace tw::ascend {

/// Each factor goes from global memory to L1 and on to L0, a part of the depth at a time. The totals go from L0C to UB
/// in strips, on which the vector unit computes the finish.
std::unique_ptr<TiledLaunch> make_cube_launch(const Contraction& contraction, const AscendDescription& chip);

}  // namespace tw::ascend
