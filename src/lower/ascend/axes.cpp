#include "lower/ascend/axes.h"

#include <algorithm>
#include <utility>

#include "expr/simplify.h"
#include "lower/ascend/tile_values.h"
#include "tile/access.h"

namespace tw::ascend {
namespace {

/// Far more could never be run, and would overflow the counts of tiles.
constexpr int64_t kMostPoints = int64_t{1} << 52;

bool is_used_outside_subscripts(const TileOp& op, const Var& index) {
  const auto without_loads = [](const Expr& node) { return node.op() == Op::Load ? make_var("", node.type()) : node; };
  return std::ranges::any_of(expressions_of(op),
                             [&](const Expr& expr) { return uses(rewrite(expr, without_loads), index); });
}

bool are_crossed_as_one(const TileOp& op, const Axis& outer, const Axis& inner) {
  const auto is_dense = [&](const Expr& access) {
    const std::optional<int64_t> stride = access_stride(access, inner.index);
    return stride && access_stride(access, outer.index) == *stride * inner.largest_extent();
  };
  return outer.kind == inner.kind && outer.kind != AxisKind::Ordered && std::ranges::all_of(touched_by(op), is_dense) &&
         !is_used_outside_subscripts(op, outer.index) && !is_used_outside_subscripts(op, inner.index);
}

}  // namespace

std::optional<TileOp> as_tiled(TileOp op) {
  const auto has_points = [](const Axis& axis) { return as_integer(axis.extent).value_or(0) > 0; };
  if (!std::ranges::all_of(op.axes, has_points) || point_count(op) > kMostPoints ||
      !std::ranges::all_of(expressions_of(op), suits_tiles)) {
    return std::nullopt;
  }
  substitute_in(op, {});
  std::erase_if(op.axes, [](const Axis& axis) { return axis.largest_extent() == 1; });
  if (!op.reduction) return op;
  Reduction& reduction = *op.reduction;
  if (!is_integer_constant(std::exchange(reduction.first, bool_constant(true)), 1)) {
    reduction.finish = substitute(reduction.finish,
                                  {{reduction.total, call(combiner_of(reduction.kind), {op.target, reduction.total})}});
  }
  if (std::ranges::count(op.axes, AxisKind::Reduce, &Axis::kind) == 0) {
    op.value = substitute(reduction.finish, {{reduction.total, op.value}});
    op.reduction.reset();
    return op;
  }
  const bool has_instructions = op.value.type() == ScalarType::F32 || op.value.type() == ScalarType::I32;
  return has_instructions ? std::optional(std::move(op)) : std::nullopt;
}

void join_dense_axes(TileOp& op) {
  for (size_t outer = 0; outer < op.axes.size(); ++outer) {
    for (size_t inner = 0; inner < op.axes.size(); ++inner) {
      const std::vector<Axis> pair = {op.axes[outer], op.axes[inner]};
      if (outer == inner || !are_crossed_as_one(op, pair[0], pair[1])) continue;
      const Index joined = flat_index(pair, "");
      op.axes[inner] = make_axis(joined.var->name, index_constant(joined.extent), pair[1].kind);
      ExprMap<Expr> values;
      bind_axes(pair, {op.axes[inner].index, joined.extent}, values);
      op.axes.erase(op.axes.begin() + static_cast<ptrdiff_t>(outer));
      substitute_in(op, values);
      join_dense_axes(op);
      return;
    }
  }
}

Index flat_index(const std::vector<Axis>& axes, const char* otherwise_named) {
  std::string name;
  int64_t extent = 1;
  for (const Axis& axis : axes) {
    name += axis.name;
    extent *= axis.largest_extent();
  }
  return make_index(name.empty() ? otherwise_named : name, extent);
}

void bind_axes(const std::vector<Axis>& axes, const Index& index, ExprMap<Expr>& values) {
  int64_t inner = index.extent;
  for (const Axis& axis : axes) {
    inner /= axis.largest_extent();
    values[axis.index] = simplify(floor_mod(floor_div(index.var, inner), axis.largest_extent()));
  }
}

}  // namespace tw::ascend
