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
  /// Lines are asked for in groups, which lie in one run of memory: finding a line's run takes a division, and that
  /// competes with the operation's own arithmetic.
  struct Spread {
    Prefetch prefetch;
    Var turn;
    int64_t run = 1;        // lines that follow each other
    int64_t line_step = 0;  // in elements, within a run
    int64_t group = 1;
    int64_t groups_per_turn = 1;
    int64_t period = 1;  // in turns
    bool is_large = false;

    [[nodiscard]] int64_t groups() const;
  };

  static Spread plan_spread(const Prefetch& prefetch, int64_t turns);
  void emit_groups(const Spread& spread) const;
  /// Asks once for each cache line in which a scalar or vector of the tile starts.
  void emit_at(const std::vector<Expr>& reads, const std::vector<TilePoint>& points) const;

  LaneBuilder& builder_;
  std::vector<Expr> tile_reads_;
  std::vector<Expr> turn_reads_;
  std::vector<Spread> spreads_;
};

}  // namespace tw
