#pragma once

#include <cmath>

#include "expr/scalar.h"

namespace tw {

/// Holds every value that a correct compilation may give for one expression, under the freedoms that the language
/// allows. Its type is kept elsewhere. Most are a single value; rounding that may differ makes them wider, and a
/// comparison or a cast near its threshold then has both outcomes.
struct Enclosure {
  // Inclusive. Floats are ordered with -0 below +0, and both are NaN if nothing else is possible. A `u64` is ordered by
  // its bits read as an `i64`.
  Scalar low;
  Scalar high;
  bool may_be_nan = false;
  bool is_reduced = false;    // comes from a reduction, which may be applied in another form or at another place
  bool is_skippable = false;  // comes from `exp(-inf)`, so a term that it weights may be left out
  bool is_product = false;    // was last multiplied, so a matrix instruction may compute it as a term
  /// The half that it was last widened from, `i8` for an integer that both halves hold, and else `bool`.
  ScalarType narrow_type = ScalarType::Bool;

  [[nodiscard]] bool is_single() const { return low.integer == high.integer && !may_be_nan; }
};

inline Enclosure exactly(ScalarType type, Scalar value) {
  return {.low = value, .high = value, .may_be_nan = is_float(type) && std::isnan(value.real())};
}

inline Enclosure possible_truths(bool may_be_true, bool may_be_false) {
  return {.low = {may_be_false ? 0 : 1}, .high = {may_be_true ? 1 : 0}};
}

Enclosure anything(ScalarType type);
Enclosure hull(ScalarType type, const Enclosure& a, const Enclosure& b);

/// The counterparts of `cast_scalar` and `apply`. An operation with one operand ignores `b`.
Enclosure enclose_cast(ScalarType to, ScalarType from, const Enclosure& a);
Enclosure enclose(Op op, ScalarType type, const Enclosure& a, const Enclosure& b);

}  // namespace tw
