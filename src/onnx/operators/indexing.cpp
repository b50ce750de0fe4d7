#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/operators.h"
#include "support/integer.h"

namespace tw::onnx {
namespace {

using ops::with;

/// Dimensions of the first input, which by default are the first `count`.
std::vector<size_t> dimensions_in(const Call& call, const ops::Axes& axes, size_t count) {
  Integers numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  numbers = axes.value_or(numbers);
  ops::axes_in("it", numbers, ops::rank_of(call[0]));
  std::vector<size_t> dimensions;
  for (const int64_t axis : numbers) dimensions.push_back(ops::axis_in("it", axis, ops::rank_of(call[0])));
  return dimensions;
}

/// The position of an attribute's text among some names, the first being its default.
template <typename Choice>
Choice choice_of(const Call& call, std::string_view attribute, std::initializer_list<std::string_view> names) {
  return static_cast<Choice>(std::ranges::find(names, call.text(attribute, *names.begin())) - names.begin());
}

Results slice(const Call& call) {
  const Integers starts = call.list("starts", 1).value_or(Integers());
  const Integers ends = call.list("ends", 2).value_or(Integers());
  const std::vector<size_t> axes = dimensions_in(call, call.list("axes", 3), starts.size());
  const Integers steps = call.list("steps", 4).value_or(Integers(starts.size(), 1));
  require(ends.size() == starts.size() && axes.size() == starts.size() && steps.size() == starts.size(),
          "its lists differ in length");
  Tensor x = call[0];
  for (size_t at = 0; at < starts.size(); ++at) {
    // Unlike Python's, a start before the first element is the first even for a step back.
    x = ops::slice(x, static_cast<int64_t>(axes[at]), std::max(starts[at], -extents(x)[axes[at]]), ends[at], steps[at]);
  }
  return x;
}

Results split(const Call& call) {
  const size_t axis = call.axis(0);
  const int64_t extent = extents(call[0])[axis];
  const int64_t count = std::ssize(call.outputs);
  const ops::Axes sizes = call.list("split", 1);
  require(count > 0 && (sizes ? std::ssize(*sizes) : call.integer("num_outputs", count)) == count,
          "it needs an output for each part");
  Tensors parts;
  int64_t start = 0;
  for (size_t at = 0; at < call.outputs.size(); ++at) {
    const int64_t size = sizes ? (*sizes)[at] : std::min(ceil_div(extent, count), extent - start);
    require(size >= 0 && size <= extent - start, fmt::format("its parts do not add up to {}", extent));
    parts.push_back(ops::slice(call[0], static_cast<int64_t>(axis), start, start + size));
    start += size;
  }
  require(start == extent, fmt::format("its parts do not add up to {}", extent));
  return parts;
}

Results pad(const Call& call) {
  const size_t rank = call[0].shape().size();
  const std::vector<size_t> axes = dimensions_in(call, call.list("axes", 3), rank);
  const Integers pads = call.list("pads", 1).value_or(Integers());
  require(pads.size() == 2 * axes.size(), "it needs two pads for each axis");
  // What is cut off is not there to be reflected or wrapped.
  Tensor x = call[0];
  for (const bool cuts : {true, false}) {
    Integers before(rank);
    Integers after(rank);
    const auto part = [&](int64_t amount) { return (amount < 0) == cuts ? amount : 0; };
    for (size_t at = 0; at < axes.size(); ++at) {
      before[axes[at]] = part(pads[at]);
      after[axes[at]] = part(pads[axes.size() + at]);
    }
    x = ops::pad(x, before, after, choice_of<ops::PadMode>(call, "mode", {"constant", "edge", "reflect", "wrap"}),
                 call.has(2) ? call.scalar(2) : call.real("value", 0));
  }
  return x;
}

Results centre_crop_or_pad(const Call& call) {
  const Integers old_shape = extents(call[0]);
  const Integers shape = call.integers_in(1);
  const std::vector<size_t> axes = dimensions_in(call, call.list("axes"), old_shape.size());
  require(shape.size() == axes.size(), "it needs an extent for each axis");
  Integers before(old_shape.size());
  Integers after(old_shape.size());
  for (size_t at = 0; at < axes.size(); ++at) {
    ops::require_at_least("it", "extents", shape[at], 0);
    const int64_t growth = shape[at] - old_shape[axes[at]];
    before[axes[at]] = growth / 2;
    after[axes[at]] = growth - growth / 2;
  }
  return ops::pad(call[0], before, after);
}

Results triangle(const Call& call) {
  const Tensor x = call[0];
  ops::require_rank("it", x, 2);
  return define("triangle", x.shape(), [&](const Exprs& at) {
    const Expr diagonal = at.back() - at[at.size() - 2];
    const Expr edge = call.has(1) ? call.scalar(1) : 0;
    return where(call.flag("upper", true) ? diagonal >= edge : diagonal <= edge, x[at], cast(0, x.type()));
  });
}

Results one_hot(const Call& call) {
  const Tensor indices = call[0];
  const int64_t depth = call.integer_in(1);
  const size_t axis = ops::axis_in("it", call.integer("axis", -1), ops::rank_of(indices) + 1);
  ops::require_shape("it", "values", call[2], {2});
  return define(
      "one_hot", ops::joined({ops::part(indices.shape(), 0, axis), {depth}, ops::part(indices.shape(), axis)}),
      [&](const Exprs& at) {
        const Expr index = cast(indices[ops::joined({ops::part(at, 0, axis), ops::part(at, axis + 1)})], Type::I64);
        return where(at[axis] == (call.opset < 11 ? index : where(index < 0, index + depth, index)), call[2][1],
                     call[2][0]);
      });
}

Results reverse_sequence(const Call& call) {
  const Tensor x = call[0];
  const size_t batch = ops::axis_in("it", call.integer("batch_axis", 1), ops::rank_of(x));
  const size_t time = ops::axis_in("it", call.integer("time_axis", 0), ops::rank_of(x));
  ops::require_shape("it", "lengths", call[1], {x.shape()[batch]});
  return define("reversed", x.shape(), [&](const Exprs& at) {
    const Expr length = call[1][at[batch]];
    return x[with(at, time, where(at[time] < length, length - 1 - at[time], at[time]))];
  });
}

tilewright::Combine combine_of(const Call& call) {
  return choice_of<tilewright::Combine>(call, "reduction", {"none", "add", "mul", "min", "max"});
}

Results scatter_elements(const Call& call) {
  return ops::scatter_elements(call[0], call[1], call[2], call.integer("axis", 0), combine_of(call));
}

/// One scale for all the axes, if the sizes are only bounds.
std::optional<double> common_scale(const Call& call, const std::vector<size_t>& axes, const Integers& sizes) {
  const std::string policy = call.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || axes.empty()) return std::nullopt;
  std::vector<double> ratios(axes.size());
  for (size_t at = 0; at < axes.size(); ++at)
    ratios[at] = static_cast<double>(sizes[at]) / static_cast<double>(extents(call[0])[axes[at]]);
  return policy == "not_larger" ? std::ranges::min(ratios) : std::ranges::max(ratios);
}

Results resize(const Call& call) {
  using How = ops::Resampling;
  How how{choice_of<How::Mode>(call, "mode", {"nearest", "linear", "cubic"}),
          choice_of<How::Coordinates>(
              call, "coordinate_transformation_mode",
              {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"}),
          choice_of<How::Rounding>(call, "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
          call.real("cubic_coeff_a", -0.75), call.flag("exclude_outside")};
  Integers shape = extents(call[0]);
  const std::vector<size_t> axes = dimensions_in(call, call.list("axes"), shape.size());
  const Integers sizes = call.has(3) ? call.integers_in(3) : Integers();
  const Attribute* listed = call.find("scales");
  const std::vector<double> scales = !sizes.empty()      ? std::vector<double>()
                                     : listed != nullptr ? listed->reals
                                                         : call.reals_in(call.opset < 11 ? 1 : 2);
  require(std::max(sizes.size(), scales.size()) == axes.size(), "it needs a scale or a size for each axis");
  if (call.opset < 11) {
    how.coordinates = How::Coordinates::Asymmetric;
    how.rounding = How::Rounding::Floor;
    if (how.mode == How::Mode::Nearest && std::ranges::any_of(scales, [](double scale) { return scale < 1; }))
      fail(Code::Unsupported, "before opset 11, shrinking to the nearest element is not defined, and is not supported");
  }
  const std::optional<double> common = sizes.empty() ? std::nullopt : common_scale(call, axes, sizes);
  if (sizes.empty() || common) how.scales.assign(shape.size(), 1);
  for (size_t at = 0; at < axes.size(); ++at) {
    int64_t& extent = shape[axes[at]];
    if (!how.scales.empty()) how.scales[axes[at]] = common ? *common : scales[at];
    // In `f32` 10 * 0.7 is 7, as other runtimes have it.
    const double wanted = common          ? static_cast<double>(extent) * *common + 0.5
                          : sizes.empty() ? round_real(ScalarType::F32, static_cast<double>(extent) * scales[at]).real()
                                          : static_cast<double>(sizes[at]);
    const bool is_possible = wanted >= 0 && wanted < 0x1p40 && (extent > 0 || wanted < 1);
    require(is_possible, fmt::format("it cannot make {} elements of {}", wanted, extent));
    extent = static_cast<int64_t>(wanted);
  }
  return ops::resize(call[0], ops::to_exprs(shape), how);
}

}  // namespace

Operators indexing_operators() {
  return {{"Slice", "starts ends axes", slice},
          {"Split", "axis split num_outputs", split, SIZE_MAX},
          {"Concat", "axis", [](const Call& call) { return ops::concat(call.all(), call.integer("axis")); }},
          {"Pad", "mode=constant|edge|reflect|wrap pads value", pad},
          {"CenterCropPad", "axes", centre_crop_or_pad},
          {"Trilu", "upper", triangle},
          {"OneHot", "axis", one_hot},
          {"ReverseSequence", "batch_axis time_axis", reverse_sequence},
          {"Gather", "axis", [](const Call& call) { return ops::gather(call[0], call[1], call.integer("axis", 0)); }},
          {"GatherElements", "axis",
           [](const Call& call) { return ops::gather_elements(call[0], call[1], call.integer("axis", 0)); }},
          {"GatherND", "batch_dims",
           [](const Call& call) { return ops::gather_nd(call[0], call[1], call.integer("batch_dims", 0)); }},
          {"Scatter", "axis", scatter_elements},
          {"ScatterElements", "axis reduction=none|add|mul|min|max", scatter_elements},
          {"ScatterND", "reduction=none|add|mul|min|max",
           [](const Call& call) { return ops::scatter_nd(call[0], call[1], call[2], combine_of(call)); }},
          {"Upsample", "mode=nearest|linear scales", resize},
          {"Resize",
           "mode=nearest|linear|cubic axes antialias=0 cubic_coeff_a exclude_outside extrapolation_value "
           "coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric "
           "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil "
           "keep_aspect_ratio_policy=stretch|not_larger|not_smaller",
           resize}};
}

}  // namespace tw::onnx
