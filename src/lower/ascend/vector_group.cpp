#include "lower/ascend/vector_group.h"

#include <algorithm>

#include "tile/access.h"
#include "tile/mentions.h"

namespace tw::ascend {
namespace {

using Role = VectorGroup::Role;

/// An ordered operation runs a step at a time, which pays if each step has this many points.
constexpr int64_t kFewestPointsInAStep = 16;

/// The time to place the flags of a launch grows faster than its length.
constexpr size_t kMostMembers = 24;

// Rough cycles.
constexpr double kForADenseElement = 0.1;
constexpr double kForAPickedElement = 4;
constexpr double kForAMergedElement = 400;
constexpr double kForARow = 6;

bool is_parallel(const Axis& axis) { return axis.kind == AxisKind::Parallel; }
bool is_reduced(const Axis& axis) { return axis.kind == AxisKind::Reduce; }

/// Of each point, if `axis` runs along the columns.
double cost_along(const TileOp& op, const Axis& axis) {
  const double row = kForARow / static_cast<double>(axis.largest_extent());
  double cost = 0;
  for (const Expr& access : loads_of(op)) {
    const std::optional<int64_t> stride = access_stride(access, axis.index);
    cost += row + (stride == 0 ? 0 : stride == 1 ? kForADenseElement : kForAPickedElement);
  }
  if (is_reduced(axis)) return cost + 2 * row;
  const double store = access_stride(op.target, axis.index) == 1 ? row : kForAMergedElement;
  return cost + store / static_cast<double>(point_count(op, AxisKind::Reduce));
}

/// An axis along which some load is dense that is not so along the columns.
const Axis* find_transposed_axis(const TileOp& op, const Axis& column) {
  for (const Expr& access : loads_of(op)) {
    if (std::abs(access_stride(access, column.index).value_or(0)) <= 1) continue;
    const auto is_dense = [&](const Axis& axis) { return is_parallel(axis) && access_stride(access, axis.index) == 1; };
    if (const auto found = std::ranges::find_if(op.axes, is_dense); found != op.axes.end()) return &*found;
  }
  return nullptr;
}

std::vector<int64_t> extents_of(const std::vector<Axis>& axes) {
  std::vector<int64_t> extents(axes.size());
  std::ranges::transform(axes, extents.begin(), &Axis::largest_extent);
  return extents;
}

VectorGroup::Member member_of(Role role, TileOp op, const ExprMap<Expr>& values) {
  substitute_in(op, values);
  op.axes.clear();
  return {role, std::move(op)};
}

bool can_follow(const VectorGroup& group, const TileOp& op) {
  bool reads_group = false;
  for (const auto& member : group.members) {
    if (touches(member.op, op.target->buffer)) return false;
    for (const Expr& access : loads_of(op)) {
      if (access->buffer != member.op.target->buffer) continue;
      if (access != member.op.target) return false;
      reads_group = true;
    }
  }
  return reads_group;
}

}  // namespace

std::optional<VectorGroup> start_group(const TileOp& op) {
  const bool is_ordered = std::ranges::count(op.axes, AxisKind::Ordered, &Axis::kind) > 0;
  if (is_ordered && (op.reduction || point_count(op, AxisKind::Parallel) < kFewestPointsInAStep)) return std::nullopt;
  const Axis* column = nullptr;
  for (const Axis& axis : op.axes) {
    if (axis.kind != AxisKind::Ordered && (column == nullptr || cost_along(op, axis) <= cost_along(op, *column)))
      column = &axis;
  }
  const Axis* row = column != nullptr && !op.reduction && !is_ordered ? find_transposed_axis(op, *column) : nullptr;
  const auto is_row = [&](const Axis& axis) {
    return row != nullptr ? &axis == row : is_parallel(axis) && &axis != column;
  };
  std::vector<Axis> outer;
  std::vector<Axis> rows;
  std::vector<Axis> columns;
  std::vector<Axis> terms;
  for (const Axis& axis : op.axes)
    (&axis == column ? columns : is_reduced(axis) ? terms : is_row(axis) ? rows : outer).push_back(axis);
  VectorGroup group{.outer = flat_index(outer, "outer"),
                    .rows = flat_index(rows, "row"),
                    .columns = flat_index(columns, "column"),
                    .terms = flat_index(terms, "term"),
                    .row_extents = extents_of(rows),
                    .is_ordered = is_ordered,
                    .transposes = row != nullptr};
  ExprMap<Expr> values;
  bind_axes(outer, group.outer, values);
  bind_axes(rows, group.rows, values);
  bind_axes(columns, group.columns, values);
  bind_axes(terms, group.terms, values);
  const Role role = !op.reduction || column == nullptr ? Role::Map
                    : is_reduced(*column)              ? Role::RowReduction
                                                       : Role::ColumnReduction;
  group.members.push_back(member_of(role, op, values));
  return group;
}

bool join_group(VectorGroup& group, const TileOp& op) {
  if (group.outer.extent > 1 || group.terms.extent > 1 || group.is_ordered || group.members.size() == kMostMembers)
    return false;
  std::vector<Axis> rows = axes_where(op, is_parallel);
  std::vector<Axis> columns = axes_where(op, is_reduced);
  if (rows.size() + columns.size() != op.axes.size()) return false;
  const Role role = op.reduction                             ? Role::RowReduction
                    : rows.size() > group.row_extents.size() ? Role::Map
                                                             : Role::RowMap;
  if (role == Role::Map) {
    columns = {rows.back()};
    rows.pop_back();
    if (access_stride(op.target, columns.front().index) != 1) return false;
  }
  if (extents_of(rows) != group.row_extents ||
      (role != Role::RowMap && extents_of(columns) != std::vector{group.columns.extent}))
    return false;
  ExprMap<Expr> values;
  bind_axes(rows, group.rows, values);
  bind_axes(columns, group.columns, values);
  VectorGroup::Member member = member_of(role, op, values);
  if (!can_follow(group, member.op)) return false;
  group.members.push_back(std::move(member));
  return true;
}

}  // namespace tw::ascend
