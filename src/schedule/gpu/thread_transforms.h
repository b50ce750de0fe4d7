#pragma once

#include <string>
#include <vector>

#include "schedule/placement.h"
#include "tile/tile_ir.h"

namespace tw {

// What the steps for a GPU's threads do.

/// Makes an update `T = T + e`, `min` or `max` atomic, and so its Ordered axes Parallel. The operation is then a
/// reduction of `e` with no Reduce axes.
void make_atomic(TileOp& op);
bool can_be_atomic(const TileOp& op);

/// Points an atomic update at a new buffer, which `NAME_clear` empties before it and `NAME` combines with the target
/// after.
void privatize(TileProgram& program, const std::string& op_name, const std::string& name);
bool can_privatize(const TileOp& op);

/// Makes the Ordered axes of a plain store Parallel. Two new operations, `NAME_clear` and `NAME`, find the last point
/// that stores each element, and only that point does.
void elect(TileProgram& program, const std::string& op_name, const std::string& name);
bool can_elect(const TileOp& op);

/// Deals the terms of a reduction inside the value among the `count` points of a new Reduce axis, in turn.
void interleave(TileOp& op, const std::string& index_name, int64_t count, const std::string& axis_name);
/// The Reduce that `interleave` takes for this index; nothing if it would refuse.
Expr find_interleavable(const TileOp& op, const std::string& index_name);

/// Merges perfectly nested loops of independent turns into one, which keeps the first name and does `size` of the turns
/// for each turn of a new loop around it.
void batch(TileProgram& program, const std::vector<std::string>& loop_names, int64_t size, const std::string& name);
/// The loop that is the whole body of `loop`, if `batch` could merge it into that.
const TileStatement* find_mergeable_loop(const TileLoop& loop);

/// The operations that read the intermediate which the top-level statement at `position` defines; none unless
/// patterns alone show that `inline_definition` takes it.
std::vector<const TileOp*> find_inlinable_readers(const TileProgram& program, size_t position);

}  // namespace tw
