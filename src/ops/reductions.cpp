#include "ops/shapes.h"

namespace tilewright::ops {
namespace {

/// A longer scan doubles its reach in each of a few passes, where a sum for each element would be quadratic.
constexpr int64_t kLongestPlainScan = 32;

using Reduction = std::function<Expr(const Expr& term, const Exprs& axes)>;

/// The operator's name is for errors. Most are reserved words, so the result has another.
Tensor reduce(std::string_view operator_name, const std::string& name, const Tensor& x, const Axes& axes, bool keepdims,
              const Reduction& reduction) {
  const Exprs extents = x.shape();
  const std::vector<bool> is_reduced = axes_in(operator_name, axes, rank_of(x));
  Exprs shape;
  for (size_t at = 0; at < extents.size(); ++at) {
    if (keepdims || !is_reduced[at]) shape.push_back(is_reduced[at] ? 1 : extents[at]);
  }
  return define(name, shape, [&](const Exprs& indices) {
    Exprs subscripts;
    Exprs over;
    size_t next = 0;
    for (size_t at = 0; at < extents.size(); ++at) {
      subscripts.push_back(is_reduced[at] ? over.emplace_back(reduce_axis(extents[at])) : indices[next]);
      next += keepdims || !is_reduced[at] ? 1 : 0;
    }
    return reduction(x[subscripts], over);
  });
}

Tensor scan(const std::string& name, const Tensor& x, int64_t axis, bool exclusive, bool reverse, bool multiplies) {
  const size_t along = axis_in(name, axis, rank_of(x));
  const Expr extent = x.shape()[along];
  const int64_t length = extent.constant().value_or(0);
  const auto total = [&](const Expr& term, const Exprs& over) {
    return multiplies ? tilewright::prod(term, over) : tilewright::sum(term, over);
  };
  if (length <= kLongestPlainScan) {
    return define(name, x.shape(), [&](const Exprs& indices) {
      const Expr& here = indices[along];
      const Expr k = reduce_axis(reverse ? std::pair(plus(here, exclusive ? 1 : 0), extent)
                                         : std::pair(Expr(0), plus(here, exclusive ? 0 : 1)));
      return total(x[with(indices, along, k)], {k});
    });
  }
  const auto behind = [&](const Tensor& source, const Exprs& indices, int64_t distance) {
    const Expr there = reverse ? indices[along] + distance : indices[along] - distance;
    return tilewright::where(reverse ? there < extent : there >= 0, source[with(indices, along, there)],
                             multiplies ? 1 : 0);
  };
  Tensor totals = define(name, x.shape(), [&](const Exprs& indices) { return total(x[indices], {}); });
  for (int64_t reach = 1; reach < length; reach *= 2) {
    totals = define(name, x.shape(), [&](const Exprs& indices) {
      return multiplies ? behind(totals, indices, reach) * totals[indices]
                        : behind(totals, indices, reach) + totals[indices];
    });
  }
  return exclusive ? define(name, x.shape(), [&](const Exprs& indices) { return behind(totals, indices, 1); }) : totals;
}

}  // namespace

Tensor sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("sum", "total", x, axes, keepdims,
                [](const Expr& term, const Exprs& over) { return tilewright::sum(term, over); });
}

Tensor prod(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("prod", "product", x, axes, keepdims,
                [](const Expr& term, const Exprs& over) { return tilewright::prod(term, over); });
}

Tensor mean(const Tensor& x, const Axes& axes, bool keepdims) {
  const std::vector<bool> is_reduced = axes_in("mean", axes, rank_of(x));
  Expr count = 1;
  for (size_t at = 0; at < is_reduced.size(); ++at) count = is_reduced[at] ? times(count, x.shape()[at]) : count;
  return reduce("mean", "mean", as_floats(x), axes, keepdims,
                [&](const Expr& term, const Exprs& over) { return tilewright::sum(term, over) / count; });
}

Tensor min(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("min", "least", x, axes, keepdims,
                [](const Expr& term, const Exprs& over) { return tilewright::min(term, over); });
}

Tensor max(const Tensor& x, const Axes& axes, bool keepdims) {
  return reduce("max", "most", x, axes, keepdims,
                [](const Expr& term, const Exprs& over) { return tilewright::max(term, over); });
}

Tensor argmin(const Tensor& x, int64_t axis, bool keepdims) {
  return reduce("argmin", "position", x, axis, keepdims,
                [](const Expr& term, const Exprs& over) { return tilewright::argmin(term, over[0]); });
}

Tensor argmax(const Tensor& x, int64_t axis, bool keepdims) {
  return reduce("argmax", "position", x, axis, keepdims,
                [](const Expr& term, const Exprs& over) { return tilewright::argmax(term, over[0]); });
}

Tensor cumsum(const Tensor& x, int64_t axis, bool exclusive, bool reverse) {
  return scan("cumsum", x, axis, exclusive, reverse, false);
}

Tensor cumprod(const Tensor& x, int64_t axis, bool exclusive, bool reverse) {
  return scan("cumprod", x, axis, exclusive, reverse, true);
}

}  // namespace tilewright::ops
