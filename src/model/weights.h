#pragma once

#include "model/roles.h"
#include "target/target.h"

namespace tw::model {

/// A constant factor in the order in which its product reads it.
struct PackedWeights {
  TensorRef packed;
  /// Makes the factor again from a tensor like `packed`.
  std::function<TensorRef(const TensorRef&)> unpack;
};

/// Puts the reduced dimensions of the second factor in the order of the sum, and the dimension that the product runs
/// across last. For a CPU that one is also cut into panels as wide as a register tile. Nothing, if the factor has no
/// such dimension.
std::optional<PackedWeights> pack_weights(const BuiltTensor& tensor, const Product& product, const Target& target);

}  // namespace tw::model
