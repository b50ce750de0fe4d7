#pragma once

#include "schedule/polyhedral/nest.h"

namespace tw::polyhedral {

/// Where all dependences of a lone part begin or end in one row or column, as at the pivot of an elimination: the nest
/// of what lies before, on and after it, if that has no cycle.
std::optional<Nest> split_at_pivots(const Nest& nest);

}  // namespace tw::polyhedral
