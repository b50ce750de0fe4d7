#include "tile/open_extents.h"

#include <algorithm>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "tile/access.h"

namespace tw {
namespace {

bool has_open_sizes(const TileOp& op) {
  return std::ranges::any_of(op.axes, has_open_size, &Axis::extent) ||
         std::ranges::any_of(expressions_of(op), has_open_size);
}

}  // namespace

int64_t usual_extent(const Axis& axis) {
  return axis.extents.empty() ? usual_count(axis.extent) : axis.extents.front();
}

bool is_steady(const Axis& axis) {
  return axis.is_constant() || (axis.extent->range.lowest >= 1 && is_fixed_in_call(axis.extent));
}

bool is_sized(const Axis& axis) {
  if (!axis.extents.empty() || is_steady(axis)) return true;
  return axis.extent->range.lowest >= 1 && has_open_size(axis.extent) &&
         axis.largest_extent() <= std::max(usual_extent(axis), kLongestSpareSpan);
}

Expr capacity_of(const Axis& axis) {
  const bool follows_sizes = axis.largest_extent() > usual_extent(axis) && is_fixed_in_call(axis.extent);
  return follows_sizes ? axis.extent : index_constant(axis.largest_extent());
}

Expr open_part(const Expr& rest, int64_t size) {
  return simplify(maximum(minimum(rest, index_constant(size)), index_constant(1)));
}

Axis part_of(const Axis& whole, const Expr& origin, int64_t size) {
  if (!whole.is_constant()) return make_axis(whole.name, open_part(whole.extent - origin, size), whole.kind);
  return make_axis(whole.name, minimum(whole.extent - origin, index_constant(size)), whole.kind,
                   {size, (whole.largest_extent() - 1) % size + 1});
}

Expr highest_over(const Expr& expr, std::span<const Axis> axes) {
  if (!expr->range.is_bounded()) return {};
  const LinearForm form = linear_form(expr);
  Expr highest = index_constant(form.constant);
  for (const auto& [atom, coefficient] : form.terms) {
    const auto axis = std::ranges::find(axes, atom, &Axis::index);
    if (axis != axes.end()) {
      if (coefficient > 0) highest = highest + (axis->extent - 1) * coefficient;
    } else if (std::ranges::any_of(axes, [&, &atom = atom](const Axis& other) { return uses(atom, other.index); })) {
      highest = highest + index_constant(coefficient > 0 ? atom->range.highest : atom->range.lowest) * coefficient;
    } else {
      highest = highest + atom * coefficient;
    }
  }
  return highest->range.is_bounded() ? simplify(highest) : Expr();
}

bool is_in_range_over(const Expr& access, std::span<const Axis> axes) {
  if (!has_open_shape(access->buffer)) return is_always_in_range(access);
  for (size_t dimension = 0; dimension < access->operands.size(); ++dimension) {
    const Expr& extent = access->buffer->shape[dimension];
    const Expr highest = highest_over(access[dimension], axes);
    if (access[dimension]->range.lowest < 0 || !highest || simplify(extent - highest)->range.lowest < 1) return false;
  }
  return true;
}

bool has_open_sizes(const TileProgram& program) {
  bool found = std::ranges::any_of(program.arguments, has_open_shape) ||
               std::ranges::any_of(program.body.locals, has_open_shape);
  for (const TileStatement& root : program.body.statements) {
    for_each_statement(root, [&](const TileStatement& statement) {
      if (const auto* op = std::get_if<TileOp>(&statement.node)) {
        found = found || has_open_sizes(*op);
      } else if (const auto* loop = std::get_if<TileLoop>(&statement.node)) {
        found = found || has_open_size(loop->begin) || has_open_size(loop->end);
      } else {
        found = found || has_open_size(std::get<TileBranch>(statement.node).condition);
      }
    });
  }
  return found;
}

}  // namespace tw
