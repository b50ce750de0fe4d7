#pragma once

#include <vector>

#include "lower/ascend/tile_shape.h"
#include "tile/tile_ir.h"

namespace tw::ascend {

/// The operation without its axes of one point, and with any earlier value of its target joined in its finish. Nothing
/// if tiles cannot compute it.
std::optional<TileOp> as_tiled(TileOp op);

/// Joins any two axes of one kind that every access crosses as one.
void join_dense_axes(TileOp& op);

/// One index that runs over all the points of some axes, the last fastest.
Index flat_index(const std::vector<Axis>& axes, const char* otherwise_named);
/// Adds each axis's value in terms of such an index.
void bind_axes(const std::vector<Axis>& axes, const Index& index, ExprMap<Expr>& values);

template <typename Predicate>
std::vector<Axis> axes_where(const TileOp& op, const Predicate& predicate) {
  std::vector<Axis> axes = op.axes;
  std::erase_if(axes, [&](const Axis& axis) { return !predicate(axis); });
  return axes;
}

}  // namespace tw::ascend
