#pragma once

#include <unordered_set>
#include <vector>

#include "model/network.h"

namespace tw::model {

/// A network cut into kernels. Each has one result, which is stored, and at most one product with its prologue and
/// epilogue, or the two of an attention. The compiler then fuses within each.
struct Partition {
  /// Each is oldest first, so its result is last. A tensor that only moves elements may be in several.
  std::vector<std::vector<TensorRef>> kernels;
  std::unordered_set<const BuiltTensor*> constants;
  /// For a stored tensor whose dimensions are best kept in another order, that order.
  TensorMap<std::vector<size_t>> orders;
};

Partition partition(const Network& network);

}  // namespace tw::model
