#pragma once

#include <memory>
#include <vector>

#include "program/enclosing_evaluator.h"

namespace tw {

/// For each of the routine's tensors, its state after a statement with updates, or null if that leaves it alone or it
/// is private. `before` holds their earlier states. The statement runs when an element is first asked for: the slice
/// that holds the element if it has slices, else all of it. The arguments must outlive the states.
std::vector<std::unique_ptr<TensorState>> states_after_updates(const Routine& routine,
                                                               const std::vector<TensorState*>& before,
                                                               EvaluationContext& context);

}  // namespace tw
