#include "ops/shapes.h"

namespace tilewright::ops {
namespace {

/// One that is still negative stays as it was given, for the error to name.
Expr wrapped(const Expr& index, const Expr& extent) {
  if (is_float(index.type()) || index.type() == Type::Bool)
    refuse(tw::Code::Type, "a gather or a scatter needs integer indices");
  if (index.type() >= Type::U8) return index;
  const Expr wide = tilewright::cast(index, Type::I64);
  return tilewright::where(wide < 0 && wide >= -extent, wide + extent, wide);
}

/// Off the axis, each index stands for the element in its own place.
void require_inside(std::string_view name, const Tensor& x, const Tensor& indices, size_t along) {
  require_rank(name, indices, rank_of(x), rank_of(x));
  for (size_t at = 0; at < x.shape().size(); ++at) {
    if (at != along && indices.shape()[at].constant().value_or(0) > x.shape()[at].constant().value_or(INT64_MAX))
      refuse(tw::Code::Shape, fmt::format("{} cannot use indices of shape {} in the shape {}", name,
                                          describe(indices.shape()), describe(x.shape())));
  }
}

/// How many dimensions each row of `indices` subscripts.
size_t depth_of(std::string_view name, const Tensor& x, const Tensor& indices, int64_t shared) {
  require_at_least(name, "batch_dims", shared, 0);
  require_rank(name, indices, shared + 1);
  const int64_t depth = indices.shape().back().constant().value_or(-1);
  if (depth >= 0 && depth <= rank_of(x) - shared) return static_cast<size_t>(depth);
  refuse(tw::Code::Shape,
         fmt::format("{} cannot subscript the shape {} with indices of shape {}", name, describe(x.shape()),
                     describe(indices.shape())),
         "their last extent must be a number, and no more than the dimensions that are left");
}

/// `at` has the indices of a row of `indices`, and then those of the slice that the row names.
Exprs nd_subscripts(const Tensor& x, const Tensor& indices, size_t shared, size_t depth, const Exprs& at) {
  const size_t rows = indices.shape().size() - 1;
  Exprs subscripts = part(at, 0, shared);
  for (size_t digit = 0; digit < depth; ++digit)
    subscripts.push_back(wrapped(indices[joined({part(at, 0, rows), {digit}})], x.shape()[shared + digit]));
  return joined({subscripts, part(at, rows)});
}

Exprs nd_shape(const Tensor& x, const Tensor& indices, size_t subscripted) {
  return joined({part(indices.shape(), 0, indices.shape().size() - 1), part(x.shape(), subscripted)});
}

}  // namespace

Tensor gather(const Tensor& x, const Tensor& indices, int64_t axis) {
  const size_t along = axis_in("gather", axis, rank_of(x));
  const Exprs shape = x.shape();
  const size_t end = along + indices.shape().size();
  return define(
      "gather", joined({part(shape, 0, along), indices.shape(), part(shape, along + 1)}), [&](const Exprs& at) {
        return x[joined({part(at, 0, along), {wrapped(indices[part(at, along, end)], shape[along])}, part(at, end)})];
      });
}

Tensor gather_elements(const Tensor& x, const Tensor& indices, int64_t axis) {
  const size_t along = axis_in("gather_elements", axis, rank_of(x));
  require_inside("gather_elements", x, indices, along);
  return define("gather", indices.shape(),
                [&](const Exprs& at) { return x[with(at, along, wrapped(indices[at], x.shape()[along]))]; });
}

Tensor gather_nd(const Tensor& x, const Tensor& indices, int64_t batch_dims) {
  const size_t depth = depth_of("gather_nd", x, indices, batch_dims);
  const auto shared = static_cast<size_t>(batch_dims);
  require_shape("gather_nd", "indices", indices, joined({part(x.shape(), 0, shared), part(indices.shape(), shared)}));
  return define("gather", nd_shape(x, indices, shared + depth),
                [&](const Exprs& at) { return x[nd_subscripts(x, indices, shared, depth, at)]; });
}

Tensor scatter_elements(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis, Combine combine) {
  const size_t along = axis_in("scatter_elements", axis, rank_of(x));
  require_inside("scatter_elements", x, indices, along);
  require_shape("scatter_elements", "updates", updates, indices.shape());
  const auto update = [&](const Exprs& at) {
    return Update{with(at, along, wrapped(indices[at], x.shape()[along])), updates[at]};
  };
  return scatter(x, indices.shape(), update, combine, "scatter");
}

Tensor scatter_nd(const Tensor& x, const Tensor& indices, const Tensor& updates, Combine combine) {
  const size_t depth = depth_of("scatter_nd", x, indices, 0);
  require_shape("scatter_nd", "updates", updates, nd_shape(x, indices, depth));
  const auto update = [&](const Exprs& at) { return Update{nd_subscripts(x, indices, 0, depth, at), updates[at]}; };
  return scatter(x, updates.shape(), update, combine, "scatter");
}

}  // namespace tilewright::ops
