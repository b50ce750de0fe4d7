#pragma once

#include <optional>

#include "lower/gpu/matrix/matrix_launch.h"
#include "lower/gpu/matrix/runs.h"

namespace tw {

/// One turn of the loop over the depth, and the stage that is to hold its operands.
struct DepthTurn {
  Expr number;  // may be past the last turn, and then nothing is read
  Expr stage;
};

/// Threads copying an operand's tile into shared memory, with zeros past its extents: by `cp.async` if the chip has it
/// and the operand only moves data, and else through registers.
class TileCopy {
 public:
  /// `loop` is null for an operand that is copied once.
  TileCopy(KernelBuilder& builder, const TileLoop* loop, const StagedOperand& operand, const Expr& thread,
           int64_t threads);

  [[nodiscard]] bool is_async() const { return !values_; }

  /// Starts share `part` of `parts` of an asynchronous copy.
  void issue(const DepthTurn& turn, const Expr& part, int64_t parts);
  /// The two phases of a copy through registers. Only the second touches the stage.
  void fetch(const DepthTurn& turn);
  void deposit(const DepthTurn& turn);

 private:
  struct Division {
    Runs runs;
    MatrixPoint point;
    Expr in_tile;  // false for the threads that the last slot has no run for
  };

  [[nodiscard]] Division divide(const Expr& thread, int64_t threads, int64_t width) const;
  [[nodiscard]] Division choose_division(const Expr& thread, int64_t threads) const;
  [[nodiscard]] bool can_be_async(const Division& division) const;
  [[nodiscard]] ExprMap<Expr> bindings(const DepthTurn& turn) const;
  [[nodiscard]] Expr is_live(const DepthTurn& turn) const;

  KernelBuilder& builder_;
  const TileLoop* loop_;
  const StagedOperand& operand_;
  size_t along_;  // the dimension along which the source is nearest to contiguous
  Division division_;
  std::optional<RunValues> values_;
  Buffer run_;
};

}  // namespace tw
