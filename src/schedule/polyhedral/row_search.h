#pragma once

#include "schedule/polyhedral/nest.h"

namespace tw::polyhedral {

/// The outermost band that isl's scheduler, which follows Pluto's algorithm, finds for a cycle of parts. No rows if it
/// finds none within a budget of its own.
std::vector<Row> search_rows(const Nest& nest);

/// For nests that are too large for that: a loop over time, and each subscript of the targets that some skew and shifts
/// make legal beside it, as for the many sweeps of a stencil over several fields.
std::vector<Row> skew_sweeps(const Nest& nest, const Row& time);

}  // namespace tw::polyhedral
