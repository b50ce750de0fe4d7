#pragma once

#include <deque>

#include "lower/gpu/matrix/tensor_map.h"
#include "lower/gpu/matrix/tile_copy.h"

namespace tw {

/// The stages of some operands, which the first warpgroup fills and the others read, one after another. Each stage has
/// a barrier that ends a phase when it is full, and one for when it is empty. A `count` says how many were filled
/// before.
class OperandRing {
 public:
  /// `loop` is null for operands that are copied once for each tile.
  OperandRing(KernelBuilder& builder, const std::deque<StagedOperand>& operands, const TileLoop* loop, int64_t stages,
              int64_t barrier_offset);

  [[nodiscard]] bool threads_copy() const { return !copies_.empty(); }
  [[nodiscard]] int64_t barriers_end() const { return barriers_ + 2 * stages_ * kBarrierBytes; }
  [[nodiscard]] Expr stage_of(const Expr& count) const;

  /// For one thread, before anything else.
  void set_up(int64_t reading_warps);
  /// For the first thread, and for all of its warpgroup if threads copy.
  void fill(const Expr& count, const Expr& turn);
  void await(const Expr& count);
  /// For each reading warp, once its products have ended.
  void release(const Expr& count);

 private:
  [[nodiscard]] bool is_unused() const { return mapped_.empty() && copies_.empty(); }
  [[nodiscard]] Expr full(const Expr& stage) const { return stage * kBarrierBytes + barriers_; }
  [[nodiscard]] Expr empty(const Expr& stage) const { return full(stage + stages_); }

  KernelBuilder& builder_;
  const TileLoop* loop_;
  int64_t stages_;
  int64_t barriers_;  // where they start
  std::vector<MappedOperand> mapped_;
  std::vector<TileCopy> copies_;
};

}  // namespace tw
