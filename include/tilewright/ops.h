#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tilewright/builder.h"

// Operators on whole tensors, written on the builder: see docs/operators.md. They state only the maths, so they fuse
// with each other and with your own `compute`s. Shapes broadcast as in NumPy, and a negative axis counts from the end.
namespace tilewright::ops {

using Tensors = std::vector<Tensor>;
using Integers = std::vector<int64_t>;

// Elementwise.

/// `function` gets one element of each operand.
Tensor elementwise(const Tensors& operands, const std::function<Expr(const Exprs&)>& function,
                   const std::string& name = "map");
Tensor add(const Tensor& a, const Tensor& b);
Tensor subtract(const Tensor& a, const Tensor& b);
Tensor multiply(const Tensor& a, const Tensor& b);
Tensor divide(const Tensor& a, const Tensor& b);
Tensor where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false);
Tensor cast(const Tensor& x, Type type);
Tensor relu(const Tensor& x);
Tensor gelu(const Tensor& x);
/// A scale or a zero point is one value, or one for each `block` of elements along `axis` in a tensor of the same rank,
/// or with no block a vector along that axis. The result has the zero point's type.
Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point, int64_t axis = 1, int64_t block = 0);
Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point, int64_t axis = 1, int64_t block = 0);

// Reductions, by default over all axes.

/// One axis, as in `sum(x, 1)`, or several: `sum(x, {0, 2})`. Without a value it is all of them.
class Axes : public std::optional<Integers> {
 public:
  Axes(std::nullopt_t /*all*/ = std::nullopt) {}
  Axes(int64_t axis) : Axes({axis}) {}
  Axes(std::initializer_list<int64_t> axes) : Axes(Integers(axes)) {}
  Axes(Integers axes) : std::optional<Integers>(std::move(axes)) {}
  Axes(std::optional<Integers> axes) : std::optional<Integers>(std::move(axes)) {}
};

Tensor sum(const Tensor& x, const Axes& axes = std::nullopt, bool keepdims = false);
Tensor prod(const Tensor& x, const Axes& axes = std::nullopt, bool keepdims = false);
Tensor mean(const Tensor& x, const Axes& axes = std::nullopt, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = std::nullopt, bool keepdims = false);
Tensor max(const Tensor& x, const Axes& axes = std::nullopt, bool keepdims = false);
Tensor argmin(const Tensor& x, int64_t axis, bool keepdims = false);
Tensor argmax(const Tensor& x, int64_t axis, bool keepdims = false);
Tensor cumsum(const Tensor& x, int64_t axis, bool exclusive = false, bool reverse = false);
Tensor cumprod(const Tensor& x, int64_t axis, bool exclusive = false, bool reverse = false);

// Products.

Tensor matmul(const Tensor& a, const Tensor& b);
Tensor einsum(const std::string& equation, const Tensors& operands);

// Windows, on tensors of a batch, channels and any number of spatial dimensions.

// NOLINTBEGIN(readability-redundant-member-init): without them, GCC warns of each member that a caller leaves out
/// Each list is empty, has one number for all spatial dimensions, or has one for each.
struct Window {
  Integers strides{};
  Integers pads_before{};
  Integers pads_after{};
  Integers dilations{};
};
// NOLINTEND(readability-redundant-member-init)

/// The filter is [out, in / groups, taps...].
Tensor conv(const Tensor& x, const Tensor& filter, const Window& window = {}, int64_t groups = 1);
/// The filter is [in, out / groups, taps...]. The pads are cut from the result, and a negative one extends it.
Tensor conv_transpose(const Tensor& x, const Tensor& filter, const Window& window = {}, int64_t groups = 1);
Tensor max_pool(const Tensor& x, const Integers& size, const Window& window = {});
Tensor average_pool(const Tensor& x, const Integers& size, const Window& window = {}, bool counts_pads = false);

// Norms and attention. The first two normalise all the dimensions from `axis` on.

Tensor layer_norm(const Tensor& x, const Tensor& gain, const std::optional<Tensor>& bias = std::nullopt,
                  int64_t axis = -1, double epsilon = 1e-5);
Tensor rms_norm(const Tensor& x, const Tensor& gain, int64_t axis = -1, double epsilon = 1e-5);
/// In these two the channels are dimension 1, and the other tensors have an element for each.
Tensor group_norm(const Tensor& x, const Tensor& gain, const Tensor& bias, int64_t groups, double epsilon = 1e-5);
Tensor batch_norm(const Tensor& x, const Tensor& gain, const Tensor& bias, const Tensor& mean, const Tensor& variance,
                  double epsilon = 1e-5);
Tensor softmax(const Tensor& x, int64_t axis = -1);
Tensor log_softmax(const Tensor& x, int64_t axis = -1);
/// On [..., positions, features]. A mask of bools keeps the scores where it is true, and any other is added to them.
/// The scale is by default 1 / sqrt(features).
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value,
                 const std::optional<Tensor>& mask = std::nullopt, bool causal = false,
                 std::optional<double> scale = std::nullopt);

// Moving elements.

Tensor reshape(const Tensor& x, const Exprs& shape);
/// Dimension d of the result is dimension `order[d]` of `x`. By default they are reversed.
Tensor transpose(const Tensor& x, const Axes& order = std::nullopt);
Tensor broadcast_to(const Tensor& x, const Exprs& shape);
/// As Python's `start:stop:step`.
Tensor slice(const Tensor& x, int64_t axis, std::optional<int64_t> start = std::nullopt,
             std::optional<int64_t> stop = std::nullopt, int64_t step = 1);
Tensor concat(const Tensors& parts, int64_t axis = 0);

enum class PadMode : uint8_t { Constant, Edge, Reflect, Wrap };

/// Each list has a number for each dimension, and a negative one cuts elements off.
Tensor pad(const Tensor& x, const Integers& before, const Integers& after, PadMode mode = PadMode::Constant,
           const Expr& value = 0);

struct Resampling {
  enum class Mode : uint8_t { Nearest, Linear, Cubic };
  /// How a position in the result maps to one in the source. ONNX's Resize defines each.
  enum class Coordinates : uint8_t { HalfPixel, HalfPixelSymmetric, PytorchHalfPixel, AlignCorners, Asymmetric };
  enum class Rounding : uint8_t { HalfDown, HalfUp, Floor, Ceil };

  Mode mode = Mode::Nearest;
  Coordinates coordinates = Coordinates::HalfPixel;
  Rounding rounding = Rounding::HalfDown;
  double cubic_coefficient = -0.75;
  bool excludes_outside = false;
  /// For each dimension. By default, the ratios of the extents.
  std::vector<double> scales{};  // NOLINT(readability-redundant-member-init): as for Window
};

Tensor resize(const Tensor& x, const Exprs& shape, const Resampling& how = {});

// Gathers and scatters. A negative index counts from the end, and one out of range is an `index` error.

/// NumPy's `take`.
Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis = 0);
/// Each index replaces its own subscript along `axis`, so the result has the shape of `indices`.
Tensor gather_elements(const Tensor& x, const Tensor& indices, int64_t axis = 0);
/// The last dimension of `indices` subscripts the dimensions of `x` that follow the `batch_dims` which both share.
Tensor gather_nd(const Tensor& x, const Tensor& indices, int64_t batch_dims = 0);
/// These are the inverses of the last two, on a copy of `x`. Updates land in row-major order.
Tensor scatter_elements(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis = 0,
                        Combine combine = Combine::Set);
Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& updates, Combine combine = Combine::Set);

}  // namespace tilewright::ops
