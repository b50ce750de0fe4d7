#include <algorithm>
#include <cstdlib>

#include "expr/simplify.h"
#include "schedule/recipes/recipes.h"
#include "schedule/recipes/shaping.h"

namespace tw {
namespace {

/// An operation with fewer points than its largest neighbour by this factor is not worth much code.
constexpr int64_t kMinorFactor = 8;
/// Rows that are computed together share their loads, if those fit in the registers.
constexpr int64_t kStencilRows = 4;
constexpr size_t kMostUnrolledLoads = 6;
constexpr int64_t kTurnsAhead = 6;
constexpr int64_t kFewestGatheredLanes = 8;
constexpr int64_t kMostFetchedBytes = 1024;
constexpr int64_t kDearestUnrolled = 40;

bool is_minor(const TileOp& op, const TileLoop& loop) {
  int64_t most = 0;
  for (const TileStatement& statement : loop.body.statements)
    for_each_op(statement, [&](const TileOp& other) { most = std::max(most, point_count(other)); });
  return point_count(op) <= most / kMinorFactor;
}

/// Whether the next point along an axis reads an element that this one does, as in a stencil.
bool shares_reads(const TileOp& op, const Axis& axis) {
  ExprSet offsets;
  const std::vector<Expr> loads = collect(op.value, Op::Load);
  for (const Expr& access : loads) offsets.insert(simplify(access));
  return std::ranges::any_of(loads, [&](const Expr& access) {
    return uses(access, axis.index) &&
           offsets.contains(substitute_and_simplify(access, {{axis.index, axis.index + 1}}));
  });
}

/// The processor does not foresee short runs that are a row of a large tensor apart.
void prefetch_short_runs(Scheduler& scheduler, const TileOp& op, const Axis& across, const TileLoop& loop) {
  std::vector<Buffer> done;
  const std::string along = loop.name;
  const Var index = loop.index;
  if (std::ranges::count(op.axes, along, &Axis::name) > 0) return;
  for (const Expr& access : touched_by(op)) {
    const Buffer& buffer = access->buffer;
    const int64_t bytes = bytes_of(buffer->type);
    if (stride_along(access, across) != 1 || footprint(op, access) > kMostFetchedBytes / bytes ||
        std::abs(access_stride(access, index).value_or(0)) <= kMostFetchedBytes / bytes ||
        bytes_of(buffer) <= scheduler.cpu().l2_bytes || std::ranges::count(done, buffer) > 0) {
      continue;
    }
    done.push_back(buffer);
    scheduler.step("prefetch {}.{} along {} by {}", op.name, buffer->name, along, kTurnsAhead);
  }
}

}  // namespace

bool schedule_tile_map(Scheduler& scheduler, const std::string& name) {
  const TileOp op = scheduler.op(name);
  const std::vector<TileLoop*> loops = scheduler.loops_around(name);
  const Names axes = by_stride(op, long_axes(op, AxisKind::Parallel), op.target);
  if (op.reduction || loops.empty() || axes.empty() || !long_axes(op, AxisKind::Ordered).empty() ||
      contains(op.value, Op::Reduce) ||

      count_tasks(estimate_cycles(op, scheduler.cpu()), scheduler.threads_for(name)) > 1) {
    return false;
  }
  const Axis& across = axis_named(op, axes.back());
  const bool is_strided =
      std::ranges::any_of(touched_by(op), [&](const Expr& access) { return stride_along(access, across) > 2; });
  const bool is_stencil = axes.size() > 1 && shares_reads(op, axis_named(op, axes[axes.size() - 2]));
  const bool is_edge = is_minor(op, *loops.back());
  const bool is_unrolled = !is_edge && arithmetic_cost(op.value) <= kDearestUnrolled &&
                           collect(op.value, Op::Load).size() <= kMostUnrolledLoads;
  // Points that are far apart are independent chains, which the core overlaps without vectors. Only many lanes pay for
  // gathering them.
  if (axes.size() == 1 && is_strided) {
    const int64_t lanes = lanes_for(op, across, scheduler.cpu());
    if (lanes >= kFewestGatheredLanes) scheduler.vectorize(name, across.name, lanes);
  } else {
    if (!is_edge && (!is_stencil || is_strided)) return false;
    scheduler.reorder(name, axes);
    scheduler.vectorize(name, across.name, lanes_for(op, across, scheduler.cpu()));
    if (is_unrolled)
      scheduler.unroll(name, axes[axes.size() - 2],
                       scheduler.leeway(name).scale("tile_rows", kStencilRows, {25, 50, 100, 150}));
  }
  prefetch_short_runs(scheduler, op, across, *scheduler.loops_around(name).back());
  return true;
}

}  // namespace tw
