#pragma once

#include <vector>

#include "lower/register_tile.h"
#include "target/target.h"

namespace tw {

/// Emits the prefetches of one operation, from inside its loops.
class Prefetcher {
 public:
  /// To be made where the operation starts.
  Prefetcher(const TileOp& op, const CpuDescription& cpu, LaneBuilder& builder);

  /// At the start of a register tile: for the accesses that its Reduce axes do not move.
  void at_tile(const std::vector<TilePoint>& points) const { emit_at(tile_reads_, points); }
  /// In each turn of the innermost loop.
  void at_turn(const std::vector<TilePoint>& points) const;

 private:
  struct Spread {
    Prefetch prefetch;
    Var next_line;
    int64_t lines_per_turn = 1;
    bool is_large = false;
  };

  /// Asks once for each cache line in which a scalar or vector of the tile starts.
  void emit_at(const std::vector<Expr>& reads, const std::vector<TilePoint>& points) const;

  LaneBuilder& builder_;
  std::vector<Expr> tile_reads_;
  std::vector<Expr> turn_reads_;
  std::vector<Spread> spreads_;
};

}  // namespace tw
