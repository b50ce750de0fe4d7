#pragma once

#include <vector>

#include "lower/vectorizer.h"
#include "tile/tile_ir.h"

namespace tw {

/// The part of an axis that one register tile covers.
struct Span {
  const Axis* axis = nullptr;
  Expr first;
  int64_t points = 1;
  Expr mask;  // of its last vector, if that may reach past the end of the axis
};

/// One scalar or vector of a register tile: what each axis stands for in it.
struct TilePoint {
  ExprMap<Expr> indices;
  Lanes lanes;
  size_t vector_number = 0;  // its place among the vectors along the vectorised axis

  [[nodiscard]] Expr at(const Expr& expr) const;
};

/// Makes the lane indices of one operation, so that its tiles can share them.
class LaneIndices {
 public:
  Lanes lanes(int count, int active);
  /// These have an index of their own, so that nothing that was read under the mask is used without it.
  Lanes masked_lanes(int count, const Expr& mask);

 private:
  std::vector<Var> by_active_count_;
  Var masked_;
};

/// Each of `base` at each scalar or vector of `spans`, the last span fastest.
std::vector<TilePoint> expand_points(std::vector<TilePoint> base, const std::vector<Span>& spans, LaneIndices& indices);

/// The points with the vectors of a row together, if those are the shorter side of the tile: a product then holds that
/// side's operands in registers, and the other side's one at a time.
std::vector<size_t> thrifty_order(const std::vector<TilePoint>& points);

/// Where `value` reads with a large stride across the lanes, but one element after another along an unrolled span,
/// reads along that span and transposes in registers. `vectorizer` then finds those reads done.
void transpose_reads(const Expr& value, const std::vector<Span>& spans, const std::vector<TilePoint>& points,
                     LaneBuilder& builder, Vectorizer& vectorizer);

}  // namespace tw
