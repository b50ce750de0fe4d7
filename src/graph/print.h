#pragma once

#include <string>

#include "graph/plan.h"

// Both show a first run, in which every array is new.
namespace tw::graph {

std::string plan_as_text(const Plan& plan, const Description& description, bool with_source);
/// In Graphviz's language.
std::string plan_as_dot(const Plan& plan, const Description& description);

/// A line for each launch of a task, with its grid.
std::vector<std::string> describe_launches(const PlannedTask& task);
/// "repeat 1000 times".
std::string describe_repeat(const LoopStep& loop, const Plan& plan, const Description& description);

}  // namespace tw::graph
