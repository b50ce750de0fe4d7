#pragma once

#include "expr/expr.h"

namespace tw {

/// What leaves every value as it is in a reduction. For a float sum that is -0, where an empty one gives +0.
inline Expr neutral_element(ReduceKind kind, ScalarType type) {
  return kind == ReduceKind::Sum && is_float(type) ? real_constant(type, -0.0)
                                                   : constant(type, identity_of(kind, type));
}

}  // namespace tw
