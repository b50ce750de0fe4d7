#pragma once

#include "schedule/polyhedral/bands.h"
#include "schedule/polyhedral/options.h"

namespace tw::polyhedral {

/// A size for each row of a band; 0 leaves a row as it is.
using TileSizes = std::vector<int64_t>;

/// For a band of one component that is not `is_blocked`. `options.threads` are those that are still idle.
TileSizes choose_tile_sizes(const Nest& nest, const Band& band, const Options& options);
/// For the one row that fused components share.
int64_t choose_strip_size(const Nest& nest, const Band& band, const Options& options);

/// The turns along `index` that give a contraction enough work to pay for packing its operands.
int64_t fewest_contracted_turns(const TileOp& op, const Var& index);

}  // namespace tw::polyhedral
