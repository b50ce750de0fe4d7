#pragma once

#include <optional>

#include "program/enclosure.h"

namespace tw {

/// What a matrix instruction may do to the terms of one `f32` sum.
struct MatrixFreedoms {
  bool takes_halves = false;              // the device has instructions for factors that are halves
  std::optional<ScalarType> factor_type;  // the half to which the sum lets it round factors
  bool allows_tf32 = false;

  /// The term `a * b` as an instruction may compute it, or nothing if none may take these factors.
  [[nodiscard]] std::optional<Enclosure> product(const Enclosure& a, const Enclosure& b) const;
  /// The same for a term whose factors are no longer known.
  [[nodiscard]] std::optional<Enclosure> product(const Enclosure& term) const;
};

}  // namespace tw
