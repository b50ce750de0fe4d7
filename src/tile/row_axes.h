#pragma once

#include <unordered_map>
#include <vector>

#include "tile/tile_ir.h"

namespace tw {

/// An operation's axes with more than one point, by the part that they play.
struct OpAxes {
  const Axis* row = nullptr;
  std::vector<const Axis*> others;  // the parallel ones
  std::vector<const Axis*> reduced;
};

/// The rows are what the running maximum of an online loop keeps apart. From there they are followed through the locals
/// to every operation, none of which has any if there is just one row.
std::unordered_map<const TileOp*, OpAxes> find_row_axes(const std::vector<const TileOp*>& ops,
                                                        const std::vector<Buffer>& locals);

/// A tensor that these operations write, and that one of them touches elsewhere than at its own row and column.
Buffer find_stray_access(const std::vector<const TileOp*>& ops, const std::unordered_map<const TileOp*, OpAxes>& axes);

}  // namespace tw
