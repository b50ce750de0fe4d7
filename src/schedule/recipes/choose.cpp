#include <algorithm>
#include <cmath>

#include "schedule/recipes/recipes.h"
#include "schedule/recipes/shaping.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// Roughly the cycles for each point of a reduction whose lanes lie along `axis`.
double cycles_per_point(const TileOp& op, const Axis& axis, const CpuDescription& cpu) {
  const auto lanes = static_cast<double>(lanes_for(op, axis, cpu));
  const auto extent = static_cast<double>(usual_extent(axis));
  const auto points = static_cast<double>(point_count(op));
  const double filled_lanes = extent / std::ceil(extent / lanes);
  double cycles = (1 + static_cast<double>(arithmetic_cost(op.value)) / 2) / filled_lanes;
  for (const Expr& access : collect(op.value, Op::Load)) {
    const int64_t stride = stride_along(access, axis);
    // A small operand can be staged in a better order, which costs in proportion to its size.
    const double share =
        axis.kind == AxisKind::Reduce ? std::min(4 * static_cast<double>(footprint(op, access)) / points, 1.0) : 1;
    if (stride > 1) cycles += share * (stride == 2 ? 0.2 : 1.0);
  }
  const auto terms = static_cast<double>(point_count(op, AxisKind::Reduce));
  if (axis.kind == AxisKind::Reduce) return cycles + std::log2(lanes) / terms;
  return cycles + (stride_along(op.target, axis) > 1 ? 1 / terms : 0);
}

}  // namespace

void schedule_op(Scheduler& scheduler, const std::string& name) {
  if (!scheduler.op(name).reduction) {
    schedule_map(scheduler, name);
    return;
  }
  expose_digits(scheduler, name);
  TileOp op = scheduler.op(name);
  fuse_dense(scheduler, name, by_stride(op, long_axes(op, AxisKind::Parallel), op.target));
  op = scheduler.op(name);
  if (is_contraction(op) && has_known_extents(op)) {
    schedule_contraction(scheduler, name);
    return;
  }
  const Expr dominant = dominant_load(op, op.value);
  Names reduced = by_stride(op, long_axes(op, AxisKind::Reduce), dominant);
  if (dominant && has_known_extents(op) && has_window(op, dominant)) {
    scheduler.reorder(name, reduced);
  } else {
    reduced = fuse_dense(scheduler, name, reduced);
  }
  op = scheduler.op(name);
  Names candidates = long_axes(op, AxisKind::Parallel);
  std::ranges::reverse(candidates);
  if (!reduced.empty()) candidates.push_back(reduced.back());
  if (candidates.empty()) return;
  const std::string best = std::ranges::min(candidates, {}, [&](const std::string& axis) {
    return cycles_per_point(op, axis_named(op, axis), scheduler.cpu());
  });
  if (axis_named(op, best).kind == AxisKind::Reduce) {
    schedule_row_reduction(scheduler, name, best);
  } else {
    schedule_column_reduction(scheduler, name, best);
  }
}

}  // namespace tw
