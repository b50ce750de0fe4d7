#pragma once

#include <functional>

#include "tile/tile_ir.h"

namespace tw {

/// Substitutes for the indices of loops around a block, and simplifies.
void substitute_in(TileBlock& block, const ExprMap<Expr>& indices);

/// Replaces each Load of `buffer` in a statement, targets included. What holds none stays as it is.
void redirect_accesses(TileStatement& statement, const Buffer& buffer,
                       const std::function<Expr(const Expr&)>& redirect);

/// A copy whose loops and buffers are its own.
TileBlock clone(TileBlock block);

}  // namespace tw
