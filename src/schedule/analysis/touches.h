#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "schedule/analysis/index_bounds.h"
#include "schedule/analysis/index_solver.h"
#include "tile/tile_ir.h"

namespace tw {

/// One read or write in a stretch of statements, with all that is around it there.
struct Touch {
  Expr access;
  bool writes = false;
  const TileOp* op = nullptr;          // none in a loop's bounds or a branch's condition
  std::vector<size_t> path;            // the position of its statement in each block, which is the order of the text
  std::vector<const TileLoop*> loops;  // outermost first
  std::vector<IndexRange> ranges;      // of `loops`, then of axes and of reductions inside the value
  Conditions guards;
};

/// The touches of these buffers. An accumulation's read of its target is a part of the write.
std::vector<Touch> touches_of(std::span<const TileStatement> statements, const std::unordered_set<Buffer>& buffers);

/// An operation that only combines terms into its target, which the language lets it do in any order.
struct Accumulation {
  ReduceKind kind = ReduceKind::Sum;
  Expr term;
};
std::optional<Accumulation> accumulation_of(const TileOp& op);

void add_conditions(const IndexRange& range, Conditions& conditions);

/// The indices that name a point of an operation in these loops: the kernel's own, as far as they are known.
std::vector<SourceIndex> source_indices(const TileOp* op, const std::vector<const TileLoop*>& loops);

}  // namespace tw
