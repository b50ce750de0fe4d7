#pragma once

#include <optional>

#include "tile/alignment.h"
#include "tile/tile_ir.h"

namespace tw {

/// `access if guard else 0`, where the guard reads no memory.
struct GuardedLoad {
  Expr guard;
  Expr access;
};
std::optional<GuardedLoad> as_guarded_load(const Expr& expr);

/// Whether the `count` values of `expr`, as `lane` runs from 0, are one aligned access, under one guard.
bool is_guarded_run(const Expr& expr, const Var& lane, int64_t count, const Alignments& alignments);

/// The loads and guarded loads that every evaluation of `expr` makes.
std::vector<Expr> sources_of(const Expr& expr);

/// `expr` as a value of the narrower `type`, if that is sure to lose nothing.
Expr narrowed_exactly(const Expr& expr, ScalarType type);
/// As that, or else rounded, where `operand` is a factor that the language lets a matrix instruction round to `type`.
Expr narrowed_operand(const TileOp& op, const Expr& operand, ScalarType type);

}  // namespace tw
