#pragma once

#include <vector>

#include "tile/tile_ir.h"

namespace tw {

/// What holds away from the edges of an operation: the guards of its reads pass, and its clamps clamp nothing. A
/// register tile that lies wholly there runs code without them.
struct Interior {
  std::vector<Expr> slacks;  // each linear in the axes, and at least 0 in the interior
  Expr value;                // the operation's value there
};

/// None, when the operation has no such guard.
std::vector<Interior> find_interiors(const TileOp& op);

/// Whether the interior holds the box that has, along each axis of `op`, the points from `firsts` to `lasts`.
Expr holds_box(const Interior& interior, const TileOp& op, const std::vector<Expr>& firsts,
               const std::vector<Expr>& lasts);

}  // namespace tw
