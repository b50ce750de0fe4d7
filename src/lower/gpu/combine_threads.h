#pragma once

#include <vector>

#include "lower/gpu/kernel_builder.h"
#include "lower/gpu/thread_map.h"

namespace tw {

/// Combines the partial results of the threads that differ only in some digits, in an order that never changes: by
/// exchanges inside each warp, if the device has warps, and then through shared memory.
class ThreadCombiner {
 public:
  ThreadCombiner(std::vector<ThreadDigit> digits, const KernelBuilder& builder);

  /// The elements of shared memory that it takes for each result of a thread.
  [[nodiscard]] int64_t shared_elements() const;

  /// Every thread of the block must get here. Those that are `active` give `totals`, and those of them that are
  /// `asking` find the results there.
  void emit(KernelBuilder& builder, ReduceKind kind, const Buffer& totals, const Buffer& shared, const Expr& active,
            const Expr& asking) const;

 private:
  void exchange(KernelBuilder& builder, ReduceKind kind, const Buffer& totals) const;
  [[nodiscard]] Expr place(const Buffer& shared, const Expr& result, const Expr& part) const;
  /// Sets each total to the combination of every `step`th part from `first` to `end`.
  void gather(KernelBuilder& builder, ReduceKind kind, const Buffer& totals, const Buffer& shared, const Expr& first,
              int64_t step, int64_t end) const;
  [[nodiscard]] Expr number_in(const std::vector<ThreadDigit>& digits) const;

  Var thread_;
  bool has_warps_;
  std::vector<ThreadDigit> in_warp_;
  std::vector<ThreadDigit> across_warps_;
  Expr group_;  // the same for the threads that combine
};

}  // namespace tw
