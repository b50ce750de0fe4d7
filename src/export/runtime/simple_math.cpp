// Code for some levels of x86-64 calls these, for want of an instruction. With them here a library needs no libm.
// They run in the default rounding mode, as all generated code does.

#include <limits>

namespace {

template <typename Real>
Real with_sign_of(Real magnitude, Real model) {
  return static_cast<Real>(__builtin_copysign(magnitude, model));
}

template <typename Real>
Real nearest(Real value) {
  // From here up every number is whole, so the sum has no bits for a fraction.
  constexpr Real kWhole = 1 / std::numeric_limits<Real>::epsilon();
  const Real magnitude = with_sign_of(value, Real{1});
  return magnitude < kWhole ? with_sign_of((magnitude + kWhole) - kWhole, value) : value;
}

template <typename Real>
Real below(Real value) {
  const Real whole = nearest(value);
  return whole > value ? whole - 1 : whole;
}

/// A NaN gives way to a number.
template <typename Real>
Real extreme(Real a, Real b, bool is_b_beyond) {
  return is_b_beyond || __builtin_isnan(a) != 0 ? b : a;
}

}  // namespace

extern "C" {
float nearbyintf(float value) { return nearest(value); }
double nearbyint(double value) { return nearest(value); }
float floorf(float value) { return below(value); }
double floor(double value) { return below(value); }
float ceilf(float value) { return -below(-value); }
double ceil(double value) { return -below(-value); }
float fminf(float a, float b) { return extreme(a, b, b < a); }
double fmin(double a, double b) { return extreme(a, b, b < a); }
float fmaxf(float a, float b) { return extreme(a, b, b > a); }
double fmax(double a, double b) { return extreme(a, b, b > a); }
}
