#pragma once

#include "graph/plan.h"

namespace tw::graph {

/// Orders the placed tasks by their reads and writes, gathers those that a device can replay, and lifts transfers out
/// of loops. No task moves past a repeat.
void arrange_steps(Plan& plan);

}  // namespace tw::graph
