#pragma once

#include "schedule/polyhedral/bands.h"
#include "schedule/polyhedral/generator.h"

namespace tw::polyhedral {

// Where each point of a band works on whole columns, as in an orthogonalisation, no order of the loops runs along
// memory. A copy in which the columns are rows does, and a tile of it is one stretch.

struct Transposition {
  Buffer tensor;
  size_t dimension = 0;  // that is the last of the copy
};

/// Only those whose elements are used often enough to pay for the copies.
std::vector<Transposition> find_transpositions(const Nest& nest, const Band& band);

/// Makes a block work on a copy, which it fills first, and copies back last if it has written to it.
void work_on_copy(TileBlock& block, const Transposition& transposition, Generator& generator);

}  // namespace tw::polyhedral
