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
        return tilewright::sum(source[joined({{indices[0], plus(first, channel)}, places})] *
                                   filter[joined({{indices[1], channel}, over})],
                               joined({over, {channel}}));
      });
}

Tensor conv_transpose(const Tensor& x, const Tensor& filter, const Window& window, int64_t groups) {
  const Window full = completed("conv_transpose", window, x, -(int64_t{1} << 40));
  require_rank("conv_transpose", filter, rank_of(x), rank_of(x));
  const Exprs weights = filter.shape();
  require_shape("conv_transpose", "a filter", filter, with(weights, 0, x.shape()[1]));
  require_groups("conv_transpose", weights[0], groups);
  // It is a convolution, by the mirrored filter, of the source with zeros between its elements.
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
