#pragma once

#include <vector>

#include "tile/tile_ir.h"

namespace tw {

/// A stretch of an axis that runs as one loop: `turns` register tiles of `points` each, from `start`.
struct Segment {
  int64_t points = 1;
  Expr start;
  Expr turns;
  bool is_masked = false;  // the last vector of its last tile may reach past the end of the axis
};

/// Covers an axis exactly, with whole tiles first and then tails of constant sizes, so that no tile has to test its own
/// edge. With `balanced`, 7 points unrolled by 6 become 4 and 3 rather than 6 and 1: a tile of 1 row has too few
/// accumulators to hide the latency of its adds. With `may_mask`, vectors along an axis of unknown extent have one
/// masked tail in place of a vector one and a scalar one.
std::vector<Segment> plan_segments(const Axis& axis, bool balanced, bool may_mask);

}  // namespace tw
