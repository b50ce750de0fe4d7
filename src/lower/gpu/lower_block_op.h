#pragma once

#include "lower/gpu/block_plan.h"

namespace tw {

/// Emits one thread's part in an operation. Every thread of the block must get here, unless the operation is alone.
void lower_block_op(const TileOp& op, const BlockPlan& plan, KernelBuilder& builder);

}  // namespace tw
