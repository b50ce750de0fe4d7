#pragma once

#include "schedule/polyhedral/tile_sizes.h"

namespace tw::polyhedral {

// Dense algebra: triangular products and solves, factorisations, and dynamic programs that reduce over a range. Their
// results are cut into blocks. Most terms of a block need nothing from the block itself, and so are one rectangular
// contraction. What remains is cut again.

/// The side of the smallest blocks. A multiple of it is whole register tiles, whichever their shape.
constexpr int64_t kBlockGranule = 24;

/// Whether most of a nest is an accumulation whose results the rows of the band can tile, leaving its terms alone.
bool is_blocked(const Nest& nest, const Band& band);

/// `options.threads` are those that are still idle.
TileSizes choose_block_sizes(const Nest& nest, const Band& band, const Options& options);

/// A turn of a row at which a block begins, if the blocks of all rows are to begin at multiples of their side in the
/// target, and so to meet on its diagonal.
int64_t block_origin(const Statement& statement, const Form& form);

/// Splits off, from each accumulation in a tile, the largest box of terms that can run before all else in the tile, or
/// after it.
Nest split_off_blocks(const Nest& tile);

}  // namespace tw::polyhedral
