#include <algorithm>
#include <numeric>

#include "ops/shapes.h"

namespace tilewright::ops {
namespace {

constexpr size_t kLeading = 2;

/// A Window with a number for each spatial dimension in each list.
Window completed(std::string_view name, Window window, const Tensor& x, int64_t least_pad = 0) {
  require_rank(name, x, kLeading + 1);
  const size_t count = x.shape().size() - kLeading;
  const auto complete = [&](std::string_view role, Integers& numbers, int64_t usual, int64_t least) {
    if (numbers.size() <= 1) numbers.assign(count, numbers.empty() ? usual : numbers.front());
    if (numbers.size() != count)
      refuse(tw::Code::Shape,
             fmt::format("{} is given {} {} for {} spatial dimensions", name, numbers.size(), role, count));
    for (const int64_t number : numbers) require_at_least(name, role, number, least);
  };
  complete("strides", window.strides, 1, 1);
  complete("dilations", window.dilations, 1, 1);
  complete("pads", window.pads_before, 0, least_pad);
  complete("pads", window.pads_after, 0, least_pad);
  return window;
}

Tensor padded(const Tensor& x, Window window, const Expr& value) {
  for (Integers* pads : {&window.pads_before, &window.pads_after}) pads->insert(pads->begin(), kLeading, 0);
  return pad(x, window.pads_before, window.pads_after, PadMode::Constant, value);
}

Exprs positions_in(std::string_view name, const Tensor& source, const Exprs& taps, const Window& window) {
  Exprs extents = part(source.shape(), kLeading);
  if (taps.size() != extents.size())
    refuse(tw::Code::Shape,
           fmt::format("{} is given a window of {} for {} spatial dimensions", name, describe(taps), extents.size()));
  for (size_t at = 0; at < extents.size(); ++at) {
    const Expr room = extents[at] - times(taps[at] - 1, window.dilations[at]) - 1;
    if (room.constant().value_or(0) < 0 || taps[at].constant().value_or(1) < 1) {
      refuse(tw::Code::Shape, fmt::format("{} cannot fit a window of {} in the padded shape {}", name, describe(taps),
                                          describe(source.shape())));
    }
    extents[at] = plus(window.strides[at] == 1 ? room : floor_div(room, window.strides[at]), 1);
  }
  return extents;
}

/// Gives the spatial subscripts of one window's taps, and adds an axis for each.
Exprs slide(const Exprs& indices, const Exprs& taps, const Window& window, Exprs& over) {
  Exprs subscripts;
  for (size_t at = 0; at < taps.size(); ++at) {
    subscripts.push_back(plus(times(indices[kLeading + at], window.strides[at]),
                              times(over.emplace_back(reduce_axis(taps[at])), window.dilations[at])));
  }
  return subscripts;
}

Tensor pool(const std::string& name, const Tensor& source, const Integers& size, const Window& window, bool takes_max) {
  const Exprs taps = to_exprs(size);
  return define(name, joined({part(source.shape(), 0, kLeading), positions_in(name, source, taps, window)}),
                [&](const Exprs& indices) {
                  Exprs over;
                  const Expr term = source[joined({part(indices, 0, kLeading), slide(indices, taps, window, over)})];
                  return takes_max ? tilewright::max(term, over) : tilewright::sum(term, over);
                });
}

Integers for_each_dimension(Integers size, const Window& window) {
  if (size.size() == 1) size.assign(window.strides.size(), size.front());
  return size;
}

void require_groups(std::string_view name, const Expr& channels, int64_t groups) {
  require_at_least(name, "groups", groups, 1);
  if (channels.constant().value_or(0) % groups != 0)
    refuse(tw::Code::Shape, fmt::format("{} cannot share {} channels among {} groups", name, channels.text(), groups));
}

/// Whether a transposed convolution has strides, and its `window_products` are only a few times as large as its result.
bool overlaps_little(const Exprs& weights, const Window& window) {
  constexpr double kMostOverlap = 16;
  double overlap = 1;
  for (size_t at = 0; at < window.strides.size(); ++at) {
    const std::optional<int64_t> taps = weights[kLeading + at].constant();
    if (!taps || window.dilations[at] != 1) return false;
    overlap *= static_cast<double>(*taps) / static_cast<double>(window.strides[at]);
  }
  return overlap <= kMostOverlap && std::ranges::any_of(window.strides, [](int64_t stride) { return stride > 1; });
}

/// What each element of `x` adds to its window of a transposed convolution: `[batch, groups, places..., columns]`, with
/// a column for each tap and then each channel of the result in that group.
Tensor window_products(const Tensor& x, const Tensor& filter, int64_t groups) {
  const Exprs weights = filter.shape();
  const Expr depth = groups == 1 ? weights[0] : floor_div(weights[0], groups);
  const Expr columns = product_of(part(weights, 1));
  Integers order(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + 1, order.begin() + kLeading, order.end());
  const Tensor matrix = reshape(transpose(filter, order), {groups, depth, columns});
  return define("products", joined({with(x.shape(), 1, groups), {columns}}), [&](const Exprs& indices) {
    const Expr channel = reduce_axis(depth, "c");
    const Expr own = groups == 1 ? channel : indices[1] * depth + channel;
    return tilewright::sum(
        wide_product(x[with(part(indices, 0, weights.size()), 1, own)], matrix[{indices[1], channel, indices.back()}]),
        channel);
  });
}

/// Each element of the result adds up the few products whose windows hold it. The window has no dilation.
Tensor overlap_windows(const Tensor& products, const Exprs& weights, const Window& window, int64_t groups) {
  const Exprs places = part(products.shape(), kLeading, weights.size());
  Exprs shape = {products.shape()[0], times(weights[1], groups)};
  for (size_t at = 0; at < places.size(); ++at) {
    shape.push_back(plus(times(places[at] - 1, window.strides[at]) + weights[kLeading + at],
                         -window.pads_before[at] - window.pads_after[at]));
  }
  return define("conv_transpose", shape, [&](const Exprs& indices) {
    Exprs subscripts = {indices[0], groups == 1 ? 0 : floor_div(indices[1], weights[1])};
    Exprs over;
    Expr tap = 0;
    Expr is_inside = true;
    for (size_t at = 0; at < places.size(); ++at) {
      const int64_t stride = window.strides[at];
      const Expr& taps = weights[kLeading + at];
      const Expr position = plus(indices[kLeading + at], window.pads_before[at]);
      const Expr back = over.emplace_back(reduce_axis(floor_div(plus(taps, stride - 1), stride)));
      const Expr place = subscripts.emplace_back(floor_div(position, stride) - back);
      const Expr own_tap = position % stride + times(back, stride);
      tap = plus(times(tap, taps), own_tap);
      is_inside = is_inside && own_tap < taps && place >= 0 && place < places[at];
    }
    subscripts.push_back(times(tap, weights[1]) + (groups == 1 ? indices[1] : indices[1] % weights[1]));
    return tilewright::sum(tilewright::where(is_inside, products[subscripts], 0), over);
  });
}

}  // namespace

Tensor conv(const Tensor& x, const Tensor& filter, const Window& window, int64_t groups) {
  const Window full = completed("conv", window, x);
  require_rank("conv", filter, rank_of(x), rank_of(x));
  const Exprs weights = filter.shape();
  require_groups("conv", weights[0], groups);
  const Expr channels = x.shape()[1];
  if (!is_same(channels, times(weights[1], groups))) {
    refuse(tw::Code::Shape, fmt::format("conv cannot apply a filter of shape {} in {} groups to the shape {}",
                                        describe(weights), groups, describe(x.shape())));
  }
  const Tensor source = padded(x, full, 0);
  const Exprs taps = part(weights, kLeading);
  return define(
      "conv", joined({{x.shape()[0], weights[0]}, positions_in("conv", source, taps, full)}),
      [&](const Exprs& indices) {
        Exprs over;
        const Exprs places = slide(indices, taps, full, over);
        const Expr channel = reduce_axis(weights[1], "c");
        const Expr share = floor_div(weights[0], groups);
        const Expr first =
            groups == 1 ? 0 : times(share.constant() == 1 ? indices[1] : floor_div(indices[1], share), weights[1]);
        return tilewright::sum(wide_product(source[joined({{indices[0], plus(first, channel)}, places})],
                                            filter[joined({{indices[1], channel}, over})]),
                               joined({over, {channel}}));
      });
}

Tensor conv_transpose(const Tensor& x, const Tensor& filter, const Window& window, int64_t groups) {
  const Window full = completed("conv_transpose", window, x, -(int64_t{1} << 40));
  require_rank("conv_transpose", filter, rank_of(x), rank_of(x));
  const Exprs weights = filter.shape();
  require_shape("conv_transpose", "a filter", filter, with(weights, 0, x.shape()[1]));
  require_groups("conv_transpose", weights[0], groups);
  if (overlaps_little(weights, full)) return overlap_windows(window_products(x, filter, groups), weights, full, groups);
  // It is a convolution, by the mirrored filter, of the source with zeros between its elements. With strides most of
  // its terms are those zeros.
  Exprs shape = x.shape();
  Exprs offsets;
  for (size_t at = 0; at < full.strides.size(); ++at) {
    const Expr reach = times(weights[kLeading + at] - 1, full.dilations[at]);
    offsets.push_back(plus(reach, -full.pads_before[at]));
    shape[kLeading + at] =
        times(shape[kLeading + at] - 1, full.strides[at]) + 1 + offsets.back() + reach - full.pads_after[at];
  }
  const Tensor spread = define("spread", shape, [&](Exprs indices) {
    Expr is_element = true;
    for (size_t at = 0; at < offsets.size(); ++at) {
      const Expr place = indices[kLeading + at] - offsets[at];
      indices[kLeading + at] = floor_div(place, full.strides[at]);
      is_element = is_element && place >= 0 && place % full.strides[at] == 0 &&
                   indices[kLeading + at] < x.shape()[kLeading + at];
    }
    return tilewright::where(is_element, x[indices], 0);
  });
  const Expr share = groups == 1 ? weights[0] : floor_div(weights[0], groups);
  const Tensor mirrored =
      define("mirrored", with(with(weights, 0, times(weights[1], groups)), 1, share), [&](const Exprs& indices) {
        Exprs subscripts = {indices[1], indices[0]};
        if (groups > 1) subscripts = {floor_div(indices[0], weights[1]) * share + indices[1], indices[0] % weights[1]};
        for (size_t at = kLeading; at < weights.size(); ++at) subscripts.push_back(weights[at] - 1 - indices[at]);
        return filter[subscripts];
      });
  return conv(spread, mirrored, {.dilations = full.dilations}, groups);
}

Tensor max_pool(const Tensor& x, const Integers& size, const Window& window) {
  const Window full = completed("max_pool", window, x);
  return pool("max_pool", padded(x, full, lowest_of(x.type())), for_each_dimension(size, full), full, true);
}

Tensor average_pool(const Tensor& x, const Integers& size, const Window& window, bool counts_pads) {
  const Window full = completed("average_pool", window, x);
  const Integers taps = for_each_dimension(size, full);
  const Tensor totals = pool("average_pool", padded(as_floats(x), full, 0), taps, full, false);
  if (counts_pads)
    return elementwise({totals}, [&](const Exprs& total) { return total[0] / product_of(to_exprs(taps)); }, "average");
  const Tensor ones =
      define("ones", with(with(x.shape(), 0, 1), 1, 1), [](const Exprs&) { return tilewright::cast(1, Type::I32); });
  return divide(totals, pool("counts", padded(ones, full, 0), taps, full, false));
}

}  // namespace tilewright::ops
