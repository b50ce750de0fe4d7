#pragma once

#include <vector>

#include "schedule/recipes/scheduler.h"
#include "support/integer.h"
#include "tile/online_group.h"
#include "tile/open_extents.h"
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
    for (const CommonAxis& axis : axes) extents.push_back(usual_extent(axis.front()));
    return extents;
  }

  [[nodiscard]] int64_t points() const {
    int64_t points = 1;
    for (const int64_t extent : extents()) points = saturating_mul(points, extent);
    return points;
  }
};

/// The most operations in a chain, which bounds the time to plan it.
constexpr size_t kLongestChain = 32;

/// The runs of several neighbours in a block that `can_join` takes. Each grows while `accepts` prefers to it the longer
/// chain, which has those of its axes that the next operation has too.
std::vector<Chain> find_chains(const TileBlock& block, const std::function<bool(const TileOp&)>& can_join,
                               const std::function<bool(const Chain& chain, const Chain& longer)>& accepts);

/// Follows an axis of one operation to the others, in both directions; empty if a common loop could not run it.
CommonAxis follow_axis(const std::vector<const TileOp*>& ops, size_t start, const Axis& axis);
/// The operations of a group that has no bystanders, and those parallel axes of its maximum that a common loop can run.
Chain chain_of(const TileBlock& block, const OnlineGroup& group);

/// Puts the chain in a loop over the common axis at `position`, and gives the name of the loop.
std::string split_common(Scheduler& scheduler, const Chain& chain, size_t position, int64_t size);

}  // namespace tw
