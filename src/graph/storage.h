#pragma once

#include "graph/plan.h"

namespace tw::graph {

/// Gives each buffer a block in each space that it may visit. Buffers whose lives do not overlap share blocks.
void assign_storage(Plan& plan, const Description& description);

}  // namespace tw::graph
