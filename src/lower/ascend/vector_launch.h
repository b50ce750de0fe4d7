#pragma once

#include <memory>

#include "lower/ascend/tiling.h"
#include "lower/ascend/vector_group.h"

namespace tw::ascend {

std::unique_ptr<TiledLaunch> make_vector_launch(VectorGroup group, const AscendDescription& chip);

/// Whether an operation reads elements of its target's tensor other than the one that it writes.
bool reads_other_elements(const TileOp& op);

}  // namespace tw::ascend
