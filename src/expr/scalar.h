#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "expr/op.h"
#include "support/scalar_type.h"

namespace tw {

/// One value, whose type is kept elsewhere. An integer or a `bool` is extended to 64 bits by its own signedness; a
/// float of any width is held as the `double` that equals it.
struct Scalar {
  int64_t integer = 0;

  static Scalar of_real(double value) { return {std::bit_cast<int64_t>(value)}; }
  [[nodiscard]] double real() const { return std::bit_cast<double>(integer); }
};

/// `value` wrapped into an integer type, or compared with 0 for `Bool`.
Scalar wrap_integer(ScalarType type, int64_t value);
/// `value` rounded to a float type.
Scalar round_real(ScalarType type, double value);

Scalar cast_scalar(ScalarType to, ScalarType from, Scalar value);
Scalar bitcast_scalar(ScalarType to, ScalarType from, Scalar value);

/// The meaning of every operation from `Neg` to `DotPairs`, on operands of `type`.
Scalar apply(Op op, ScalarType type, Scalar a, Scalar b = {}, Scalar c = {});

/// What a reduction of `type` values starts from; for an arg reduction, what its running extreme starts from.
Scalar identity_of(ReduceKind kind, ScalarType type);

/// These take any alignment.
Scalar load_scalar(ScalarType type, const std::byte* address);
void store_scalar(ScalarType type, std::byte* address, Scalar value);

}  // namespace tw
