#pragma once

#include <vector>

#include "support/integer.h"
#include "tile/online_group.h"
#include "tile/tile_ir.h"

namespace tw {

/// One axis of each operation of a chain, which a common loop can run.
using CommonAxis = std::vector<Axis>;

struct Chain {
  std::vector<TileOp> ops;
  std::vector<CommonAxis> axes;

  [[nodiscard]] std::vector<int64_t> extents() const {
    std::vector<int64_t> extents;
    extents.reserve(axes.size());
    for (const CommonAxis& axis : axes) extents.push_back(axis.front().largest_extent());
    return extents;
  }

  [[nodiscard]] int64_t points() const {
    int64_t points = 1;
    for (const int64_t extent : extents()) points = saturating_mul(points, extent);
    return points;
  }
};

Chain start_chain(const TileOp& op);
/// The chain with `op` at its end, and those of its axes that `op` has too.
Chain extend(const Chain& chain, const TileOp& op);

/// The operations of a group that has no bystanders, and those parallel axes of its maximum that a common loop can run.
Chain chain_of(const TileBlock& block, const OnlineGroup& group);

}  // namespace tw
