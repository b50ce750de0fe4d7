#include "ops/shapes.h"

#include <algorithm>
#include <cmath>

#include "builder/internals.h"
#include "expr/scalar.h"

namespace tilewright::ops {

void refuse(tw::Code code, std::string message, std::string hint) {
  throw Internals::make_error({.code = code, .message = std::move(message), .hint = std::move(hint)});
}

std::string describe(const Exprs& shape) {
  std::string text;
  for (const Expr& extent : shape) text.append(text.empty() ? "" : ", ").append(extent.text());
  return fmt::format("[{}]", text);
}

bool is_float(Type type) { return type >= Type::F16; }

Tensor as_floats(const Tensor& x) { return is_float(x.type()) ? x : cast(x, Type::F32); }

size_t axis_in(std::string_view name, int64_t axis, int64_t rank) {
  if (axis >= -rank && axis < rank) return static_cast<size_t>(axis < 0 ? axis + rank : axis);
  refuse(tw::Code::Shape, fmt::format("{} is given the axis {} of a tensor of rank {}", name, axis, rank));
}

std::vector<bool> axes_in(std::string_view name, const Axes& axes, int64_t rank) {
  std::vector<bool> is_named(static_cast<size_t>(rank), !axes);
  for (const int64_t axis : axes.value_or(Integers())) {
    const size_t position = axis_in(name, axis, rank);
    if (is_named[position]) refuse(tw::Code::Shape, fmt::format("{} is given the axis {} twice", name, position));
    is_named[position] = true;
  }
  return is_named;
}

void require_rank(std::string_view name, const Tensor& x, int64_t least, int64_t most) {
  if (rank_of(x) >= least && rank_of(x) <= most) return;
  refuse(tw::Code::Shape, fmt::format("{} needs a tensor of rank {}{}, and is given the shape {}", name, least,
                                      most == least       ? ""
                                      : most == INT64_MAX ? " or more"
                                                          : fmt::format(" to {}", most),
                                      describe(x.shape())));
}

void require_shape(std::string_view name, std::string_view role, const Tensor& x, const Exprs& shape) {
  if (std::ranges::equal(x.shape(), shape, is_same)) return;
  refuse(tw::Code::Shape,
         fmt::format("{} needs {} of shape {}, and is given {}", name, role, describe(shape), describe(x.shape())));
}

void require_at_least(std::string_view name, std::string_view role, int64_t value, int64_t least) {
  // Far larger ones would wrap in the arithmetic of extents.
  constexpr int64_t kLargest = int64_t{1} << 40;
  if (value >= least && value <= kLargest) return;
  refuse(tw::Code::Shape, fmt::format("{} needs {} from {} to 2^40, and is given {}", name, role, least, value));
}

Exprs broadcast(std::string_view name, const Exprs& a, const Exprs& b) {
  Exprs shape = a.size() >= b.size() ? a : b;
  const Exprs& shorter = a.size() >= b.size() ? b : a;
  for (size_t at = 0; at < shorter.size(); ++at) {
    Expr& extent = shape[shape.size() - shorter.size() + at];
    if (extent.constant() == 1) {
      extent = shorter[at];
    } else if (shorter[at].constant() != 1 && !is_same(extent, shorter[at])) {
      refuse(tw::Code::Shape, fmt::format("{} cannot broadcast the shapes {} and {}", name, describe(a), describe(b)),
             "counted from the last, each two extents must be the same number or the same size, unless one is 1");
    }
  }
  return shape;
}

Exprs broadcast_subscripts(const Exprs& shape, const Exprs& indices) {
  Exprs subscripts = part(indices, indices.size() - shape.size());
  for (size_t at = 0; at < shape.size(); ++at) {
    // An index that has one value too stays, so that the subscripts show how the dimensions correspond.
    const tw::builder::FormulaRef index = BuilderInternals::of(subscripts[at]);
    if (shape[at].constant() == 1 && !(index->is_index() && index->upper()->integer() == 1)) subscripts[at] = 0;
  }
  return subscripts;
}

Expr element_at(const Tensor& x, const Exprs& indices) { return x[broadcast_subscripts(x.shape(), indices)]; }

Exprs with(Exprs items, size_t position, const Expr& item) {
  items[position] = item;
  return items;
}

Exprs part(const Exprs& items, size_t begin, size_t end) {
  return {items.begin() + static_cast<ptrdiff_t>(begin),
          items.begin() + static_cast<ptrdiff_t>(std::min(end, items.size()))};
}

Exprs joined(std::initializer_list<Exprs> parts) {
  Exprs all;
  for (const Exprs& each : parts) all.insert(all.end(), each.begin(), each.end());
  return all;
}

Expr product_of(const Exprs& extents) {
  Expr product = 1;
  for (const Expr& extent : extents) product = times(product, extent);
  return product;
}

Exprs to_exprs(const Integers& numbers) { return {numbers.begin(), numbers.end()}; }

Expr plus(const Expr& a, const Expr& b) {
  if (a.constant() == 0 || b.constant() == 0) return a.constant() == 0 ? b : a;
  const Expr total = a + b;
  return total.constant() ? Expr(*total.constant()) : total;
}

Expr times(const Expr& a, const Expr& b) {
  if (a.constant() == 1 || b.constant() == 1) return a.constant() == 1 ? b : a;
  const Expr product = a * b;
  return product.constant() ? Expr(*product.constant()) : product;
}

Expr wide_product(const Expr& a, const Expr& b) {
  Expr product = a * b;
  const Type type = product.type();
  const bool is_short = type == Type::I8 || type == Type::U8 || type == Type::I16 || type == Type::U16;
  return is_short ? tilewright::cast(a, Type::I32) * tilewright::cast(b, Type::I32) : product;
}

Tensor define(const std::string& name, const Exprs& shape, const std::function<Expr(const Exprs&)>& element) {
  return compute(shape, [&](const Exprs& indices) { return element(indices); }, name);
}

Expr lowest_of(Type type) {
  if (type == Type::Bool) return false;
  const tw::Scalar lowest = tw::identity_of(tw::ReduceKind::Max, tw::inner_type(type));
  return tilewright::cast(is_float(type) ? Expr(-HUGE_VAL) : Expr(lowest.integer), type);
}

}  // namespace tilewright::ops
