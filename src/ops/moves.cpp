#include <algorithm>
#include <numeric>
#include <span>

#include "ops/shapes.h"
#include "support/integer.h"

namespace tilewright::ops {
namespace {

/// A larger position is past any extent.
constexpr int64_t kFar = int64_t{1} << 60;
/// More are joined in stages, each of which may be a kernel of its own.
constexpr size_t kMostPartsAtOnce = 32;

/// Where each shape ends the shortest run of dimensions, from these on, with as many elements as the other's.
std::pair<size_t, size_t> matching_ends(const Exprs& old_shape, size_t old_begin, const Exprs& shape, size_t begin) {
  for (size_t old_end = old_begin + 1; old_end <= old_shape.size(); ++old_end) {
    for (size_t end = begin + 1; end <= shape.size(); ++end) {
      if (is_same(product_of(part(old_shape, old_begin, old_end)), product_of(part(shape, begin, end))))
        return {old_end, end};
    }
  }
  return {old_shape.size(), shape.size()};
}

Exprs reshaped_subscripts(const Exprs& old_shape, const Exprs& shape, const Exprs& indices) {
  Exprs subscripts;
  for (size_t begin = 0; subscripts.size() < old_shape.size();) {
    if (old_shape[subscripts.size()].constant() == 1) {
      const bool has_twin = begin < shape.size() && shape[begin].constant() == 1;
      subscripts.push_back(has_twin ? indices[begin++] : 0);
      continue;
    }
    const auto [old_end, end] = matching_ends(old_shape, subscripts.size(), shape, begin);
    Expr flat = 0;
    for (; begin < end; ++begin) {
      if (shape[begin].constant() != 1) flat = plus(flat.constant() ? 0 : flat * shape[begin], indices[begin]);
    }
    for (const size_t first = subscripts.size(); subscripts.size() < old_end;) {
      const size_t at = subscripts.size();
      const Expr inner = product_of(part(old_shape, at + 1, old_end));
      const Expr quotient = inner.constant() == 1 ? flat : floor_div(flat, inner);
      subscripts.push_back(at == first ? quotient : quotient % old_shape[at]);
    }
  }
  return subscripts;
}

Expr clamped_position(int64_t position, const Expr& extent, bool runs_back) {
  position = std::clamp(position, -kFar, kFar);
  const Expr place =
      clamp(position < 0 ? extent + position : Expr(position), runs_back ? -1 : 0, runs_back ? extent - 1 : extent);
  return position == 0 && !runs_back ? 0 : place.constant() ? Expr(*place.constant()) : place;
}

Expr padded_subscript(const Expr& place, const Expr& extent, PadMode mode) {
  if (mode == PadMode::Edge) return clamp(place, 0, extent - 1);
  if (mode == PadMode::Wrap) return place % extent;
  return extent - 1 - abs(place % maximum(2 * extent - 2, 1) - (extent - 1));
}

}  // namespace

Tensor reshape(const Tensor& x, const Exprs& shape) {
  const Exprs old_shape = x.shape();
  if (std::ranges::equal(old_shape, shape, is_same)) return x;
  const auto count_of = [](const Exprs& extents) -> std::optional<int64_t> {
    int64_t count = 1;
    for (const Expr& extent : extents) {
      if (!extent.constant()) return std::nullopt;
      count = tw::saturating_mul(count, std::max<int64_t>(*extent.constant(), 0));
    }
    return count;
  };
  const bool is_known = count_of(shape) && count_of(old_shape);
  if (is_known ? count_of(shape) != count_of(old_shape) : !is_same(product_of(shape), product_of(old_shape)))
    refuse(tw::Code::Shape, fmt::format("reshape cannot make the shape {} of {}", describe(shape), describe(old_shape)),
           is_known ? ""
                    : "both must have as many elements for all sizes: declare an extent that is split as the product "
                      "of its parts");
  return define("reshape", shape, [&](const Exprs& indices) {
    return count_of(shape) == 0 ? tilewright::cast(0, x.type()) : x[reshaped_subscripts(old_shape, shape, indices)];
  });
}

Tensor transpose(const Tensor& x, const Axes& order) {
  const Exprs old_shape = x.shape();
  Integers axes(old_shape.size());
  std::iota(axes.rbegin(), axes.rend(), 0);
  axes = order.value_or(axes);
  if (std::ranges::count(axes_in("transpose", axes, rank_of(x)), false) > 0)
    refuse(tw::Code::Shape,
           fmt::format("transpose is given {} axes for the shape {}", axes.size(), describe(old_shape)));
  Exprs shape;
  for (const int64_t axis : axes) shape.push_back(old_shape[axis_in("", axis, rank_of(x))]);
  return define("transpose", shape, [&](const Exprs& indices) {
    Exprs subscripts = indices;
    for (size_t at = 0; at < axes.size(); ++at) subscripts[axis_in("", axes[at], rank_of(x))] = indices[at];
    return x[subscripts];
  });
}

Tensor broadcast_to(const Tensor& x, const Exprs& shape) {
  if (std::ranges::equal(x.shape(), shape, is_same)) return x;
  if (!std::ranges::equal(broadcast("broadcast_to", x.shape(), shape), shape, is_same))
    refuse(tw::Code::Shape,
           fmt::format("broadcast_to cannot make the shape {} of {}", describe(shape), describe(x.shape())));
  return define("broadcast", shape, [&](const Exprs& indices) { return element_at(x, indices); });
}

Tensor slice(const Tensor& x, int64_t axis, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step) {
  const size_t along = axis_in("slice", axis, rank_of(x));
  if (step == 0) refuse(tw::Code::Shape, "slice cannot take steps of 0");
  step = std::clamp(step, -kFar, kFar);
  const Expr extent = x.shape()[along];
  const auto is_near = [](int64_t position) { return position > -kFar && position < kFar; };
  // These two keep the usual extents in one form, so that those which are equal broadcast.
  const bool trims = step > 0 && start.value_or(0) >= 0 && stop.value_or(-1) < 0 && is_near(start.value_or(0)) &&
                     is_near(stop.value_or(0));
  const bool is_whole = !start && !stop;
  const Expr first = trims      ? start.value_or(0)
                     : start    ? clamped_position(*start, extent, step < 0)
                     : step < 0 ? extent - 1
                                : 0;
  const Expr end = trims      ? plus(extent, stop.value_or(0))
                   : stop     ? clamped_position(*stop, extent, step < 0)
                   : step < 0 ? -1
                              : extent;
  const Expr span = is_whole ? extent : maximum(step < 0 ? first - end : end - first, 0);
  const Expr count = std::abs(step) == 1 ? span : floor_div(span + (std::abs(step) - 1), std::abs(step));
  if (step == 1 && is_same(count, extent)) return x;
  return define("slice", with(x.shape(), along, count), [&](const Exprs& indices) {
    return x[with(indices, along, plus(first, times(indices[along], count.constant() == 1 ? 1 : step)))];
  });
}

Tensor concat(const Tensors& parts, int64_t axis) {
  if (parts.empty()) refuse(tw::Code::Shape, "concat needs at least one tensor");
  const size_t along = axis_in("concat", axis, rank_of(parts.front()));
  if (parts.size() == 1) return parts.front();
  if (parts.size() > kMostPartsAtOnce) {
    Tensors runs;
    for (size_t begin = 0; begin < parts.size(); begin += kMostPartsAtOnce) {
      const std::span<const Tensor> run =
          std::span(parts).subspan(begin, std::min(kMostPartsAtOnce, parts.size() - begin));
      runs.push_back(concat({run.begin(), run.end()}, axis));
    }
    return concat(runs, axis);
  }
  Exprs starts = {0};
  for (const Tensor& each : parts) {
    require_rank("concat", each, rank_of(parts.front()), rank_of(parts.front()));
    require_shape("concat", "a tensor", each, with(parts.front().shape(), along, each.shape()[along]));
    starts.push_back(plus(starts.back(), each.shape()[along]));
  }
  return define("concat", with(parts.front().shape(), along, starts.back()), [&](const Exprs& indices) {
    // By halves, so that many parts make no deep chain of conditions.
    const std::function<Expr(size_t, size_t)> among = [&](size_t begin, size_t end) {
      if (end - begin == 1)
        return parts[begin][with(indices, along, begin == 0 ? indices[along] : indices[along] - starts[begin])];
      const size_t middle = (begin + end) / 2;
      return tilewright::where(indices[along] < starts[middle], among(begin, middle), among(middle, end));
    };
    return among(0, parts.size());
  });
}

Tensor pad(const Tensor& x, const Integers& before, const Integers& after, PadMode mode, const Expr& value) {
  const Exprs old_shape = x.shape();
  if (before.size() != old_shape.size() || after.size() != old_shape.size())
    refuse(tw::Code::Shape,
           fmt::format("pad needs a number before and after each dimension of {}", describe(old_shape)));
  Exprs shape = old_shape;
  for (size_t at = 0; at < shape.size(); ++at) {
    for (const int64_t amount : {before[at], after[at]})
      require_at_least("pad", "amounts", amount, -(int64_t{1} << 40));
    shape[at] = plus(shape[at], before[at] + after[at]);
  }
  if (std::ranges::count(before, 0) + std::ranges::count(after, 0) == 2 * rank_of(x)) return x;
  return define("padded", shape, [&](Exprs indices) {
    std::optional<Expr> is_inside;
    const auto require = [&](const Expr& condition) { is_inside = is_inside ? *is_inside && condition : condition; };
    for (size_t at = 0; at < shape.size(); ++at) {
      if (before[at] != 0) indices[at] = indices[at] - before[at];
      if (mode != PadMode::Constant && (before[at] > 0 || after[at] > 0))
        indices[at] = padded_subscript(indices[at], old_shape[at], mode);
      if (mode == PadMode::Constant && before[at] > 0) require(indices[at] >= 0);
      if (mode == PadMode::Constant && after[at] > 0) require(indices[at] < old_shape[at]);
    }
    return is_inside ? tilewright::where(*is_inside, x[indices], tilewright::cast(value, x.type())) : x[indices];
  });
}

}  // namespace tilewright::ops
