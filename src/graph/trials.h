#pragma once

#include "graph/plan.h"

namespace tw::graph {

/// Compiles each task for its device. A task with several is timed on each, on copies of its data, and the devices are
/// chosen for the shortest run of the whole graph, transfers included.
void place_tasks(Plan& plan, const Description& description);

/// Runs once, on copies, the tasks whose driver finishes compiling at the first launch.
void rehearse(const Plan& plan, const Description& description);

}  // namespace tw::graph
