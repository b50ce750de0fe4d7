#include <algorithm>

#include "schedule/gpu/cuts.h"
#include "schedule/gpu/thread_transforms.h"
#include "support/integer.h"

namespace tw {
namespace {

/// A thread takes so few points in their order sooner than atomic updates would.
constexpr int64_t kMostPointsKeptInOrder = 8;
/// An election takes two more launches, and clears this many elements in the time of one store in order.
constexpr int64_t kFewestElectedPoints = 64;
constexpr int64_t kElementsPerOrderedPoint = 65536;
/// A block updates a copy of a target up to this size, if it makes so many updates for each element of it.
constexpr int64_t kLargestPrivateBytes = 32768;
constexpr int64_t kUpdatesPerPrivateElement = 8;
constexpr int64_t kFewestPrivateUpdates = 4096;

/// `--tile threads=`: one point for each thread. An operation with fewer axes has the rest along its outermost.
bool schedule_as_asked(const GpuSite& site, const std::string& name) {
  const TileOp op = site.scheduler.op(name);
  const Names axes = by_stride(op, long_axes(op, AxisKind::Parallel), op.target);
  const std::vector<int64_t>& counts = site.options.tile.threads;
  if (counts.empty() || axes.empty()) return false;
  AxisCuts cuts;
  for (size_t i = 0; i < counts.size(); ++i)
    cuts[axes[axes.size() - 1 - std::min(i, axes.size() - 1)]].threads *= counts[i];
  site.scheduler.reorder(name, axes);
  make_grid(site, name, axes, cuts);
  apply_cuts(site.scheduler, name, cuts);
  return true;
}

/// Frees the Ordered axes of a scatter, unless its other axes have threads enough.
void free_scatter(const GpuSite& site, const std::string& name) {
  Scheduler& scheduler = site.scheduler;
  const TileOp op = scheduler.op(name);
  const int64_t ordered = point_count(op, AxisKind::Ordered);
  if (ordered <= kMostPointsKeptInOrder || point_count(op, AxisKind::Parallel) >= 8 * site.busy_threads()) return;
  const auto moves_target = [&](const Axis& axis) {
    return axis.kind == AxisKind::Ordered && uses(op.target, axis.index);
  };
  // Only a scattered sum of floats may differ from call to call.
  if (site.may_be_atomic(op) && (std::ranges::any_of(op.axes, moves_target) || !is_float(op.target.type()))) {
    scheduler.step("atomic {}", name);
  } else if (site.has_grid && ordered >= kFewestElectedPoints && can_elect(op) &&
             (ordered <= INT32_MAX || site.options.has_wide_atomics) &&
             element_count(op.target->buffer) / kElementsPerOrderedPoint <
                 saturating_mul(ordered, point_count(op, AxisKind::Parallel))) {
    const std::string last = new_name_pair(scheduler, op.target->buffer->name + "_last", "_clear");
    scheduler.step("elect {} as {}", name, last);
    schedule_gpu_op(site, last + "_clear");
    schedule_gpu_op(site, last);
  }
}

/// Atomic updates of one address wait for each other, and in a small target they all meet.
bool schedule_histogram(const GpuSite& site, const std::string& name) {
  Scheduler& scheduler = site.scheduler;
  const TileOp op = scheduler.op(name);
  const Buffer& target = op.target->buffer;
  if (!site.has_grid || site.is_nested || !can_privatize(op) || !std::ranges::all_of(op.axes, &Axis::is_constant) ||
      bytes_of(target) > std::min(kLargestPrivateBytes, scheduler.gpu().shared_bytes / 2)) {
    return false;
  }
  const int64_t fewest = round_up(kUpdatesPerPrivateElement * element_count(target), kFewestPrivateUpdates);
  if (point_count(op) < fewest * std::max<int64_t>(site.multiprocessors() / 4, 2)) return false;
  const Names axes = fuse_all(scheduler, name, by_stride(op, long_axes(op, AxisKind::Parallel), op.target));
  const int64_t share = round_up(point_count(op) / (kBlocksForBalance * site.multiprocessors()), kFewestPrivateUpdates);
  make_grid(site, name, axes, {{axes.back(), {.unroll = std::max(share, fewest)}}});
  const std::string copy = new_name_pair(scheduler, target->name + "_private", "_clear");
  scheduler.step("privatize {} as {}", name, copy);
  for (const std::string& member : {copy + "_clear", name, copy}) schedule_results(site.in_one_block(), member);
  return true;
}

/// A guess at the terms of a reduction whose bounds vary: the results share out the tensor that it runs through.
int64_t guess_terms(const TileOp& op, const Expr& reduction) {
  const Interval count = (reduction[2] - reduction[1])->range;
  if (!contains(reduction[2] - reduction[1], Op::Load)) return std::max(count.lowest, count.highest / 2);
  int64_t sharers = 1;
  for (const Axis& axis : op.axes) {
    if (uses(reduction[1], axis.index)) sharers = saturating_mul(sharers, std::max<int64_t>(axis.largest_extent(), 1));
  }
  int64_t longest = 1;
  for (const Expr& access : collect(reduction[3], Op::Load)) {
    for (size_t dimension = 0; dimension < access->operands.size(); ++dimension) {
      const Expr& subscript = access[dimension];
      if (uses(subscript, reduction[0])) longest = std::max(longest, extents_of(access->buffer)[dimension]);
    }
  }
  return longest / sharers;
}

/// Several threads share each result of a reduction whose bounds vary, unless neighbouring results read neighbours.
bool schedule_ragged(const GpuSite& site, const std::string& name) {
  Scheduler& scheduler = site.scheduler;
  const TileOp op = scheduler.op(name);
  const std::vector<Expr> reductions = collect(op.value, Op::Reduce);
  const Expr reduction = reductions.empty() ? Expr() : find_interleavable(op, reductions.back()[0]->name);
  if (!reduction) return false;
  Names axes = by_stride(op, long_axes(op, AxisKind::Parallel), op.target);
  const int64_t results = std::max<int64_t>(point_count(op), 1);
  const auto runs_across = [&](const Expr& access) {
    return !axes.empty() && uses(access, reduction[0]) && stride_along(access, axis_named(op, axes.back())) == 1;
  };
  const int64_t coalescing = std::ranges::any_of(collect(reduction[3], Op::Load), runs_across) ? 1 : kWarpThreads;
  const int64_t wanted = std::max(coalescing, power_below(site.busy_threads() / results));
  const int64_t sharing = std::min({wanted, power_below(guess_terms(op, reduction) / 2), site.most_threads()});
  if (sharing == 1) return false;

  const std::string hand = new_axis_name(op, reduction[0]->name + "_lane");
  scheduler.step("interleave {}.{} by {} as {}", name, reduction[0]->name, sharing, hand);
  axes = fuse_all(scheduler, name, axes);
  AxisCuts cuts = {{hand, {.threads = sharing}}};
  if (!axes.empty())
    cuts[axes.back()].threads = std::min(power_below(site.usual_threads() / sharing), power_above(results));
  make_grid(site, name, axes, cuts);
  apply_cuts(scheduler, name, cuts);
  return true;
}

}  // namespace

void schedule_gpu_op(const GpuSite& outer_site, const std::string& name) {
  const GpuSite site = outer_site.with(outer_site.scheduler.leeway(name));
  const TileOp op = site.scheduler.op(name);
  if (point_count(op, AxisKind::Parallel) == 0) return;
  if (site.has_grid && !site.has_premises && site.options.tile.threads.empty() && !op.atomic &&
      suits_gpu_contraction(op, site.options)) {
    for (const std::string& added : schedule_gpu_contraction(site.scheduler, name, site.options)) {
      if (!schedule_transpose(outer_site, added)) schedule_results(outer_site, added);
    }
    return;
  }
  free_scatter(site, name);
  const bool stages = site.options.stages_data;
  if (schedule_as_asked(site, name) || (stages && schedule_histogram(site, name)) || schedule_ragged(site, name) ||
      (stages && (schedule_stencil(site, name) || schedule_transpose(site, name))))
    return;
  schedule_results(site, name);
}

}  // namespace tw
