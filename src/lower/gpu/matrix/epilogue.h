#pragma once

#include <optional>

#include "lower/gpu/matrix/multiplier.h"
#include "lower/gpu/matrix/runs.h"
#include "lower/gpu/matrix/tensor_map.h"

namespace tw {

/// Computes a block's results from its totals and stores them, a chunk of each warp's at a time. Results that a thread
/// could only store a few bytes of go through shared memory, and leave it in whole rows or by TMA.
class Epilogue {
 public:
  /// Each warp of the block that has totals may use `exchange_buffers` times `kExchangeBytes`, from `exchange_offset`.
  Epilogue(KernelBuilder& builder, const MatrixStore& store, int64_t warps, int64_t exchange_offset,
           int64_t exchange_buffers);

  [[nodiscard]] bool uses_shared_memory() const { return exchange_ != nullptr; }
  /// `warp` numbers the warp among all that have totals.
  void emit(const Accumulators& totals, const Expr& warp);
  /// Must come before the thread ends.
  void drain(const Expr& lane);

 private:
  /// A result, before it is rounded if that is done in pairs.
  [[nodiscard]] Expr value() const;
  [[nodiscard]] bool copies_totals_by_adding() const;
  void select_totals(const Accumulators& totals, const Expr& chunk);
  void round_pair(const Expr& slot);
  void exchange(const Accumulators& totals, const Expr& warp, const Expr& chunk, const Runs& runs);
  void store_rows(const Expr& lane, const MatrixPoint& corner, const Expr& buffer);

  KernelBuilder& builder_;
  MatrixStore store_;
  ScalarType type_;
  int64_t run_ = 1;  // of neighbouring columns in a thread
  int64_t chunk_registers_ = 1;
  int64_t chunks_ = 1;
  int64_t chunk_rows_ = 1;  // of a warp's chunk from tensor cores, as is the next
  int64_t chunk_columns_ = 1;
  Buffer totals_;  // of one chunk, as is the next
  Buffer results_;
  Buffer unrounded_;  // one run of results, if they are rounded in pairs
  Buffer pair_;

  Buffer exchange_;
  Layout exchange_layout_;
  int64_t exchange_offset_;
  int64_t exchange_buffers_;
  std::optional<MappedMatrix> mapped_;
};

}  // namespace tw
