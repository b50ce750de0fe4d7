#pragma once

#include <string>
#include <unordered_set>

#include "tile/tile_ir.h"

namespace tw {

/// Of operations that a pass must not merge into their readers.
using OpNames = std::unordered_set<std::string>;

// The passes of fusion, in the order that they run. `extract_reductions` and `fuse_epilogues` also look inside loops
// and branches.

/// Where a maximum and its sums stop at bounds that move with the row, gives them constant bounds and masks, if one
/// pass can then compute them.
void mask_ragged_softmaxes(TileProgram& program);

/// Gives each reduction with constant bounds an operation of its own, over only the axes that it uses: so it is
/// computed once however often it stands, and can be scheduled. `argmin` and `argmax` become two plain reductions.
/// With `fills_triangles`, a triangular product becomes a whole one in which half of one factor is 0.
void extract_reductions(TileProgram& program, bool fills_triangles = false);

/// Drops the intermediates that nobody reads, and computes others where they are read if that does not multiply work.
void inline_producers(TileProgram& program, const OpNames& kept = {});

/// Where the reader of a reduction computes its dear terms again, as a softmax may its exponentials, stores them
/// instead.
void share_terms(TileProgram& program);

/// Where many elements are divided by one result of a reduction, multiplies them by its reciprocal instead.
void apply_reciprocals(TileProgram& program);

/// Joins a reduction with the one map that reads it, which becomes its finish.
void fuse_epilogues(TileProgram& program, const OpNames& kept = {});

}  // namespace tw
