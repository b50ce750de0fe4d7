#pragma once

#include "schedule/polyhedral/nest.h"

namespace tw::polyhedral {

// A front is one turn of a loop that leaves no cycle of dependences inside it, so that each part is one operation.

/// The loops as written that are around all the parts, legal or not.
std::vector<Row> common_rows(const Nest& nest);

/// The rows of fronts that step along one dimension of each statement. First comes the one whose operations have the
/// fewest accesses that neighbouring threads cannot make together.
std::vector<Row> find_straight_fronts(const Nest& nest);

/// The sum of some of `rows`, if its turns are fronts.
std::optional<Row> find_diagonal_front(const Nest& nest, const std::vector<Row>& rows);

Row sum_of(const Row& a, const Row& b);

}  // namespace tw::polyhedral
