#include <algorithm>

#include "onnx/operators.h"
#include "support/integer.h"

namespace tw::onnx {
namespace {

constexpr int64_t kLargestSetting = INT32_MAX;

/// A window's attributes, with a number for each spatial dimension.
struct Geometry {
  Integers extents;
  Integers taps;
  ops::Window window;

  [[nodiscard]] int64_t reach(size_t at) const { return (taps[at] - 1) * window.dilations[at] + 1; }
  /// With the odd element at the end if `is_upper`.
  void share_pads(size_t at, int64_t total, bool is_upper) {
    window.pads_before[at] = is_upper ? floor_div(total, int64_t{2}) : total - floor_div(total, int64_t{2});
    window.pads_after[at] = total - window.pads_before[at];
  }
};

Integers settings(const Call& call, std::string_view name, const Integers& usual, int64_t least) {
  Integers numbers = call.list(name).value_or(usual);
  // Some exporters also give the batch and the channels.
  if (name == "output_shape" && numbers.size() == usual.size() + 2) numbers.erase(numbers.begin(), numbers.begin() + 2);
  const auto fits = [&](int64_t number) { return number >= least && number <= kLargestSetting; };
  require(numbers.size() == usual.size() && std::ranges::all_of(numbers, fits),
          fmt::format("its {} must be {} numbers of {} or more", name, usual.size(), least));
  return numbers;
}

Integers spatial_extents(const Tensor& x) {
  ops::require_rank("it", x, 3);
  const Integers all = extents(x);
  require(*std::max_element(all.begin() + 2, all.end()) <= kLargestSetting, "its input is too wide");
  return {all.begin() + 2, all.end()};
}

Geometry read_geometry(const Call& call, const std::optional<Tensor>& filter) {
  Geometry geometry{spatial_extents(call[0])};
  const size_t count = geometry.extents.size();
  if (filter) ops::require_rank("it", *filter, ops::rank_of(call[0]), ops::rank_of(call[0]));
  geometry.taps = settings(call, "kernel_shape", filter ? spatial_extents(*filter) : Integers(count), 1);
  require(!filter || geometry.taps == spatial_extents(*filter), "its kernel_shape is not that of its weights");
  const Integers pads =
      call.text("auto_pad") == "VALID" ? Integers(2 * count) : settings(call, "pads", Integers(2 * count), 0);
  const auto middle = pads.begin() + static_cast<ptrdiff_t>(count);
  geometry.window = {settings(call, "strides", Integers(count, 1), 1),
                     {pads.begin(), middle},
                     {middle, pads.end()},
                     settings(call, "dilations", Integers(count, 1), 1)};
  return geometry;
}

Geometry sliding(const Call& call, const std::optional<Tensor>& filter = std::nullopt) {
  Geometry geometry = read_geometry(call, filter);
  const std::string mode = call.text("auto_pad");
  for (size_t at = 0; at < geometry.taps.size() && mode.starts_with("SAME"); ++at) {
    const int64_t stride = geometry.window.strides[at];
    const int64_t covered = (ceil_div(geometry.extents[at], stride) - 1) * stride + geometry.reach(at);
    geometry.share_pads(at, std::max<int64_t>(covered - geometry.extents[at], 0), mode == "SAME_UPPER");
  }
  return geometry;
}

/// What `ceil_mode` adds after the pads, for a last window that starts before those at the end.
Integers overhangs(const Call& call, const Geometry& geometry) {
  Integers more(geometry.taps.size());
  for (size_t at = 0; at < more.size() && call.flag("ceil_mode") && call.text("auto_pad") != "VALID" &&
                      !call.text("auto_pad").starts_with("SAME");
       ++at) {
    const int64_t inside = geometry.extents[at] + geometry.window.pads_before[at];
    const int64_t room = inside + geometry.window.pads_after[at] - geometry.reach(at);
    const int64_t last = -floor_div(-room, geometry.window.strides[at]) * geometry.window.strides[at];
    more[at] = last < inside ? last - room : 0;
  }
  return more;
}

Geometry pooling(const Call& call) {
  Geometry geometry = sliding(call);
  std::ranges::transform(geometry.window.pads_after, overhangs(call, geometry), geometry.window.pads_after.begin(),
                         std::plus<>());
  return geometry;
}

Tensor with_bias(const Call& call, size_t input, const Tensor& x) {
  return call.has(input) ? ops::add(x, ops::along_channels("it", call[input], x)) : x;
}

Tensor convolve(const Call& call, const Tensor& x, const Tensor& filter) {
  return ops::conv(x, filter, sliding(call, filter).window, call.integer("group", 1));
}

Results quantized_conv(const Call& call) {
  const Tensor totals = with_bias(call, 8, convolve(call, centred(call, 0, 2, 1), centred(call, 3, 5, 0)));
  const Tensor scale = ops::multiply(call[1], call[4]);
  return requantized(call, totals,
                     ops::product_of(scale.shape()).constant() == 1 ? scale : ops::along_channels("it", scale, totals));
}

Results conv_transpose(const Call& call) {
  Geometry geometry = read_geometry(call, call[1]);
  const Integers extra = settings(call, "output_padding", Integers(geometry.taps.size()), 0);
  const bool has_shape = call.find("output_shape") != nullptr;
  const Integers shape = settings(call, "output_shape", geometry.extents, 0);
  const std::string mode = call.text("auto_pad");
  for (size_t at = 0; at < extra.size(); ++at) {
    const int64_t stride = geometry.window.strides[at];
    const int64_t total =
        stride * (geometry.extents[at] - 1) + extra[at] + geometry.reach(at) - shape[at] * (has_shape ? 1 : stride);
    if (has_shape || mode.starts_with("SAME"))
      geometry.share_pads(at, std::max<int64_t>(total, 0), mode == "SAME_UPPER");
    if (has_shape || mode.starts_with("SAME")) geometry.window.pads_after[at] += std::min<int64_t>(total, 0);
    geometry.window.pads_after[at] -= extra[at];
  }
  return ops::cast(with_bias(call, 2, ops::conv_transpose(call[0], call[1], geometry.window, call.integer("group", 1))),
                   call[0].type());
}

Results max_pool(const Call& call) {
  const Geometry geometry = pooling(call);
  return ops::max_pool(call[0], geometry.taps, geometry.window);
}

Results average_pool(const Call& call) {
  const Geometry whole = pooling(call);
  const Geometry padded = sliding(call);
  const Tensor x = ops::cast(call[0], wide_type(call[0]));
  if (!call.flag("count_include_pad") || whole.window.pads_after == padded.window.pads_after)
    return ops::cast(ops::average_pool(x, whole.taps, whole.window, call.flag("count_include_pad")), call[0].type());
  // The pads count, and the overhang does not.
  ops::Window pads = padded.window;
  for (Integers* amounts : {&pads.pads_before, &pads.pads_after}) amounts->insert(amounts->begin(), 2, 0);
  const ops::Window window{.strides = pads.strides, .pads_after = overhangs(call, padded), .dilations = pads.dilations};
  return ops::cast(ops::average_pool(ops::pad(x, pads.pads_before, pads.pads_after), whole.taps, window),
                   call[0].type());
}

Tensor powers(const Call& call) {
  return mapped(call[0], [&](const Expr& x) { return pow(abs(cast(x, wide_type(call[0]))), call.integer("p", 2)); });
}

Tensor roots(const Call& call, const Tensor& x, const Expr& factor) {
  return mapped(x, [&](const Expr& total) {
    return cast(pow(total * factor, 1 / static_cast<double>(call.integer("p", 2))), call[0].type());
  });
}

Results norm_pool(const Call& call) {
  const Geometry geometry = pooling(call);
  return roots(call, ops::average_pool(powers(call), geometry.taps, geometry.window, true),
               ops::product_of(ops::to_exprs(geometry.taps)));
}

Integers spatial_axes(const Call& call) { return ops::axes_from("it", 2, ops::rank_of(call[0])); }

}  // namespace

Operators window_operators() {
  const auto own = [](std::string_view more) {
    return fmt::format("auto_pad=|NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides {}", more);
  };
  return {{"Conv", own("group"),
           [](const Call& call) {
             return ops::cast(with_bias(call, 2, convolve(call, call[0], call[1])), call[0].type());
           }},
          {"ConvInteger", own("group"),
           [](const Call& call) {
             return ops::cast(convolve(call, centred(call, 0, 2, 1), centred(call, 1, 3, 0)), Type::I32);
           }},
          {"QLinearConv", own("group"), quantized_conv},
          {"ConvTranspose", own("group output_padding output_shape"), conv_transpose},
          {"MaxPool", own("ceil_mode storage_order"), max_pool},
          {"AveragePool", own("ceil_mode count_include_pad"), average_pool},
          {"LpPool", own("ceil_mode p"), norm_pool},
          {"GlobalMaxPool", "", [](const Call& call) { return ops::max(call[0], spatial_axes(call), true); }},
          {"GlobalAveragePool", "",
           [](const Call& call) {
             return ops::cast(ops::mean(ops::cast(call[0], wide_type(call[0])), spatial_axes(call), true),
                              call[0].type());
           }},
          {"GlobalLpPool", "p",
           [](const Call& call) { return roots(call, ops::sum(powers(call), spatial_axes(call), true), 1); }}};
}

}  // namespace tw::onnx
