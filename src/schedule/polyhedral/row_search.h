#pragma once

#include "schedule/polyhedral/nest.h"

namespace tw::polyhedral {

/// The outermost band that isl's scheduler, which follows Pluto's algorithm, finds for a cycle of parts. No rows if it
/// finds none within a budget of its own.
std::vector<Row> search_rows(const Nest& nest);

}  // namespace tw::polyhedral
