#pragma once

#include <vector>

#include "tile/tile_ir.h"

namespace tw {

bool is_minus_infinity(const Expr& expr);
/// Finite, and above 0.
bool is_positive_constant(const Expr& expr);

/// The points from `begin` to before `end`. Both are within an axis, but in any order.
struct Stretch {
  Expr begin;
  Expr end;
};

/// One or two stretches of `along`, an axis of `op`, outside which `score` is `-inf` at every point of the other axes.
/// Their bounds use no axis.
std::vector<Stretch> unmasked_stretches(const TileOp& op, const Axis& along, const Expr& score);

}  // namespace tw
