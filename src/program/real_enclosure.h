#pragma once

#include "program/enclosure.h"

namespace tw {

struct FloatFormat {
  double epsilon = 0;  // the gap above 1
  double tiniest = 0;  // the lowest subnormal
  double largest = 0;
};

const FloatFormat& format_of(ScalarType type);

/// The gap between neighbouring values of a float type around a finite `value`.
double ulp_at(ScalarType type, double value);

/// `a` with each end moved outwards, but not across zero, and rounded to the type.
Enclosure widen(ScalarType type, Enclosure a, double ulps);

Enclosure hull_of_reals(const Enclosure& a, const Enclosure& b);

/// `enclose` for `f32` and `f64`.
Enclosure enclose_real(Op op, ScalarType type, const Enclosure& a, const Enclosure& b);

}  // namespace tw
