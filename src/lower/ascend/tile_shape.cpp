#include "lower/ascend/tile_shape.h"

#include <numeric>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "support/integer.h"

namespace tw::ascend {
namespace {

void add_bounds(const Expr& condition, const Var& column, ColumnBounds& bounds) {
  const Op op = condition.op();
  if (!uses(condition, column)) {
    bounds.row_condition = simplify(both(bounds.row_condition, condition));
    return;
  }
  if (op == Op::And) {
    for (const Expr& part : condition->operands) add_bounds(part, column, bounds);
    return;
  }
  const bool is_inequality = (op == Op::Lt || op == Op::Le) && condition[0].type() == ScalarType::I64;
  const Expr slack = is_inequality ? condition[1] - condition[0] - (op == Op::Lt ? 1 : 0) : Expr();
  const int64_t slope = slack && slack->range.is_bounded() ? stride_in(slack, column).value_or(0) : 0;
  if (slope == 0) {
    bounds.is_exact = false;
    return;
  }
  const Expr steps = floor_div(simplify(slack - column * slope), std::abs(slope));
  if (slope > 0) bounds.begin = simplify(bounds.begin ? maximum(bounds.begin, steps * -1) : steps * -1);
  if (slope < 0) bounds.end = simplify(bounds.end ? minimum(bounds.end, steps + 1) : steps + 1);
}

}  // namespace

Index make_index(std::string name, int64_t extent) {
  return {make_var(std::move(name), ScalarType::I64, {0, extent - 1}), extent};
}

Span whole_span(const Index& index) {
  return {index.var, index_constant(0), index_constant(index.extent), index.extent};
}

Split::Split(Index index, int64_t size, int64_t least)
    : index_(std::move(index)), size_(std::min(size, index_.extent)), tiles_(ceil_div(index_.extent, size_)) {
  if (tiles_ > 1 && last_size() < std::min(least, size_)) --tiles_;
  if (tiles_ == 1) size_ = index_.extent;
}

Span Split::at(CoreBuilder& builder, const Expr& tile) const {
  if (tiles_ == 1) return whole_span(index_);
  const std::string& name = index_.var->name;
  const Expr origin = builder.let(name + "_first", tile * size_);
  const Expr count =
      select(less(origin, index_constant((tiles_ - 1) * size_)), index_constant(size_), index_constant(last_size()));
  return {index_.var, origin, builder.let(name + "_count", count), std::gcd(size_, last_size()), false, size_};
}

int64_t even_size(int64_t extent, int64_t size, int64_t granule) {
  const int64_t tiles = ceil_div(extent, std::max(size / granule, int64_t{1}) * granule);
  return round_up(ceil_div(extent, tiles), granule);
}

Expr TileShape::at(const Expr& expr, const Expr& row, const Expr& column) const {
  return substitute_and_simplify(expr, {{rows.index, rows.origin + row}, {columns.index, columns.origin + column}});
}

ColumnBounds bounds_of(const Expr& condition, const Var& column) {
  ColumnBounds bounds{.row_condition = bool_constant(true)};
  add_bounds(simplify(condition), column, bounds);
  return bounds;
}

std::pair<Expr, Expr> columns_within(const ColumnBounds& bounds, const TileShape& shape, const Expr& row) {
  const Expr zero = index_constant(0);
  const auto position = [&](const Expr& bound) {
    return simplify(
        minimum(maximum(simplify(shape.at(bound, row, zero) - shape.columns.origin), zero), shape.columns.count));
  };
  return {bounds.begin ? position(bounds.begin) : zero, bounds.end ? position(bounds.end) : shape.columns.count};
}

}  // namespace tw::ascend
