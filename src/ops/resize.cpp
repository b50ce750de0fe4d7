#include <algorithm>
#include <cfloat>
#include <cmath>

#include "api/internals.h"
#include "ops/shapes.h"

namespace tilewright::ops {
namespace {

using Mode = Resampling::Mode;

/// In `f64`, since a tie decides which element is nearest.
Expr source_position(const Expr& index, const Expr& old_extent, const Expr& extent, const std::optional<double>& given,
                     Resampling::Coordinates coordinates) {
  using enum Resampling::Coordinates;
  const Expr x = tilewright::cast(index, Type::F64);
  const Expr old_width = tilewright::cast(old_extent, Type::F64);
  const auto unscaled = [&](const Expr& place) {
    if (!given) return place * old_width / extent;
    // ONNX's scales are `f32`, in which 11 / 1.1 is 10 as its writer meant.
    const bool is_narrow = std::abs(*given) < FLT_MAX && static_cast<float>(*given) == *given;
    return is_narrow ? tilewright::cast(tilewright::cast(place, Type::F32) / *given, Type::F64) : place / *given;
  };
  // It need not be whole.
  const Expr width = given ? old_width * *given : tilewright::cast(extent, Type::F64);
  const Expr centred = unscaled(x + 0.5) - 0.5;
  switch (coordinates) {
    case Asymmetric: return unscaled(x);
    case AlignCorners: return tilewright::where(width == 1, 0, x * (old_width - 1) / (width - 1));
    case PytorchHalfPixel: return tilewright::where(width == 1, 0, centred);
    case HalfPixelSymmetric: return old_width / 2 * (1 - extent / width) + centred;
    default: return centred;
  }
}

Expr rounded(const Expr& position, Resampling::Rounding rounding) {
  using enum Resampling::Rounding;
  if (rounding == Floor || rounding == Ceil) return rounding == Floor ? floor(position) : ceil(position);
  return rounding == HalfUp ? floor(position + 0.5) : ceil(position - 0.5);
}

Expr weight_at(const Expr& distance, const Resampling& how) {
  if (how.mode == Mode::Linear) return 1 - distance;
  const double a = how.cubic_coefficient;
  return tilewright::where(distance <= 1, ((a + 2) * distance - (a + 3)) * distance * distance + 1,
                           ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a);
}

Tensor resize_axis(const Tensor& x, size_t along, const Expr& extent, std::optional<double> scale,
                   const Resampling& how) {
  const Expr old_extent = x.shape()[along];
  const Tensor positions = define("position", {extent}, [&](const Exprs& at) {
    return source_position(at[0], old_extent, extent, scale, how.coordinates);
  });
  const int taps = how.mode == Mode::Nearest ? 1 : how.mode == Mode::Linear ? 2 : 4;
  const auto tap_at = [&](const Exprs& at) {
    return taps == 1 ? rounded(positions[at[0]], how.rounding) : floor(positions[at[0]]) + (at[1] + (1 - taps / 2));
  };
  const Tensor sources =
      define("source", {extent, taps}, [&](const Exprs& at) { return tilewright::cast(tap_at(at), Type::I64); });
  const auto tap = [&](const Exprs& indices, int number) {
    return x[with(indices, along, clamp(sources(indices[along], number), 0, old_extent - 1))];
  };
  if (taps == 1)
    return define("resize", with(x.shape(), along, extent), [&](const Exprs& indices) { return tap(indices, 0); });
  Tensor weights = define("weight", {extent, taps}, [&](const Exprs& at) {
    const Expr weight = weight_at(abs(tap_at(at) - positions[at[0]]), how);
    return how.excludes_outside ? tilewright::where(sources[at] >= 0 && sources[at] < old_extent, weight, 0) : weight;
  });
  const bool is_wide = x.type() == Type::F64 || (!is_float(x.type()) && tw::bytes_of(tw::inner_type(x.type())) > 2);
  if (how.excludes_outside) weights = divide(weights, sum(weights, Integers{1}, true));
  weights = cast(weights, is_wide ? Type::F64 : Type::F32);
  return define("resize", with(x.shape(), along, extent), [&](const Exprs& indices) {
    Expr total = weights(indices[along], 0) * tap(indices, 0);
    for (int number = 1; number < taps; ++number) total += weights(indices[along], number) * tap(indices, number);
    return total;
  });
}

}  // namespace

Tensor resize(const Tensor& x, const Exprs& shape, const Resampling& how) {
  const Exprs old_shape = x.shape();
  if (shape.size() != old_shape.size() || (!how.scales.empty() && how.scales.size() != shape.size()))
    refuse(tw::Code::Shape,
           fmt::format("resize needs an extent, and any scale, for each dimension of {}", describe(old_shape)));
  if (!std::ranges::all_of(how.scales, [](double scale) { return scale > 0 && std::isfinite(scale); }))
    refuse(tw::Code::Shape, "resize needs scales above 0");
  Tensor result = x;
  for (size_t along = shape.size(); along-- > 0;) {
    const std::optional<double> scale = how.scales.empty() ? std::nullopt : std::optional(how.scales[along]);
    if (!is_same(shape[along], old_shape[along]) || scale.value_or(1) != 1)
      result = resize_axis(result, along, shape[along], scale, how);
  }
  if (result.type() == x.type() || is_float(x.type())) return cast(result, x.type());
  return elementwise(
      {result}, [&](const Exprs& value) { return tilewright::cast(round(value[0]), x.type()); }, "resize");
}

}  // namespace tilewright::ops
