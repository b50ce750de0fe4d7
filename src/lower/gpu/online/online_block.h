#pragma once

#include <deque>

#include "lower/gpu/matrix/epilogue.h"
#include "lower/gpu/online/fragment_file.h"

namespace tw {

/// What a block does with each of its tiles, whoever copies its operands.
class OnlineBlock {
 public:
  OnlineBlock(KernelBuilder& builder, const OnlineLaunch& launch);

  /// The loop's index, and bounds that are variables or constants.
  [[nodiscard]] const TileLoop& turns() const { return turns_; }
  [[nodiscard]] Expr count_turns() const;

  /// Emits `body` for each tile, with the indices of the grid and the bounds of the loop named. It is given the tile's
  /// number among the block's.
  void for_each_tile(const std::function<void(const Expr& number)>& body);
  /// Names the loop's index, for the turn that has this many before it.
  void enter_turn(const Expr& number);

  /// All that stands before the loop, and after it. `warp` numbers the warp among those that compute.
  void start(FragmentFile& fragments);
  void finish(FragmentFile& fragments, const Expr& warp);
  /// Must come before a computing thread ends.
  void drain(const Expr& lane);

 private:
  [[nodiscard]] bool grows_along(const TileLoop& loop) const;

  KernelBuilder& builder_;
  const OnlineLaunch& launch_;
  TileLoop turns_;
  std::deque<Epilogue> epilogues_;  // for the stores that have columns
};

/// Every thread copies and multiplies. The early operands arrive while the late ones are multiplied, and the other way
/// round, with a barrier for the whole block between.
void emit_staggered_pipeline(KernelBuilder& builder, const OnlineLaunch& launch);
/// One warpgroup copies. The others take turns at the tensor cores, and each works on one turn's fragments while its
/// late products of the turn before are under way.
void emit_overlapped_pipeline(KernelBuilder& builder, const OnlineLaunch& launch);

}  // namespace tw
