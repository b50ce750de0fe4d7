#pragma once

#include <vector>

#include "lower/register_tile.h"

namespace tw {

/// The Reads, in terms of an operation's axes, that its prefetches ask for. `loops` are those around it.
std::vector<Expr> plan_prefetches(const TileOp& op, const std::vector<const TileLoop*>& loops);

/// Asks once for each cache line in which a scalar or vector of the tile starts.
void emit_prefetches(const std::vector<Expr>& reads, const std::vector<TilePoint>& points, LaneBuilder& builder);

}  // namespace tw
