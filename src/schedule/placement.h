#pragma once

#include <string>

#include "tile/tile_ir.h"

namespace tw {

// The steps that say where an intermediate is computed and held.

/// Inlining stops here, so that a row of such steps cannot grow one expression without end.
constexpr int kDeepestInlinedValue = 300;

/// Moves the definition of an intermediate into a loop around all its readers, where it computes and holds just the box
/// that one turn reads.
void compute_at(TileProgram& program, const std::string& op_name, const std::string& level);

/// Copies, in each turn of a loop around an operation, the box of a tensor that the operation reads in that turn.
void cache_read_at(TileProgram& program, const std::string& op_name, const std::string& tensor, const std::string& name,
                   const std::string& level);

/// Computes an intermediate wherever it is read, and drops its operation.
void inline_definition(TileProgram& program, const std::string& op_name);

/// Puts what an operation reads of a tensor, or writes to it, in a buffer from which the operations after it read too.
/// A new operation does the copying, before it or after.
void keep(TileProgram& program, const std::string& op_name, const std::string& tensor, const std::string& name);
/// The access to that tensor that `keep` copies; nothing if it would refuse.
Expr find_keepable(const TileOp& op, const std::string& tensor);

}  // namespace tw
