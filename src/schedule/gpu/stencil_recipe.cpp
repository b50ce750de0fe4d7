#include <algorithm>
#include <ranges>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "schedule/gpu/cuts.h"
#include "support/integer.h"
#include "tile/dataflow.h"

namespace tw {
namespace {

/// With fewer reads of each element, registers and the first cache serve as well, and need no barrier.
constexpr int64_t kFewestReads = 10;
constexpr int64_t kMostOwnPoints = 8;
/// At the edges each load has a guard of its own, and so a register.
constexpr int64_t kMostLoads = 128;
constexpr int64_t kMostUnrolledTaps = 8;
constexpr int64_t kWindowWords = 64;
/// Several blocks share a multiprocessor, so that some compute while others copy.
constexpr int64_t kLargestBoxBytes = 32768;

/// How many elements a subscript of `accesses` spans in a tile. Nothing unless they all move alike with the tile.
std::optional<int64_t> span_in_tile(const TileOp& op, const std::vector<Expr>& accesses, size_t dimension,
                                    const AxisCuts& cuts) {
  ExprMap<Expr> in_tile;
  for (const Axis& axis : op.axes) {
    if (axis.kind != AxisKind::Parallel) continue;
    const int64_t points = cuts.contains(axis.name) ? cuts.at(axis.name).points() : 1;
    in_tile[axis.index] = make_var(axis.name, ScalarType::I64, {.lowest = 0, .highest = points - 1});
  }
  const LinearForm first = linear_form(accesses.front()[dimension]);
  Interval all{.lowest = INT64_MAX, .highest = INT64_MIN};
  for (const Expr& access : accesses) {
    LinearForm form = linear_form(access[dimension]);
    if (!as_integer(simplify(access[dimension] - accesses.front()[dimension]))) return std::nullopt;
    for (const auto& [atom, coefficient] : first.terms) {
      if (atom.op() != Op::Var || uses_inner_value(op, atom)) return std::nullopt;
      if (std::ranges::count(op.axes, atom, &Axis::index) == 0) form.add(atom, -coefficient);
    }
    const Interval range = substitute_and_simplify(to_expr(form), in_tile)->range;
    if (!range.is_bounded()) return std::nullopt;
    all = {.lowest = std::min(all.lowest, range.lowest), .highest = std::max(all.highest, range.highest)};
  }
  return saturating_add(checked_sub(all.highest, all.lowest).value_or(INT64_MAX), 1);
}

/// Whether a tile reads each element of a box of the tensor many times, in a window that slides along its memory.
bool pays_to_promote(const GpuSite& site, const TileOp& op, const Buffer& tensor, const AxisCuts& cuts,
                     const Axis& across) {
  const std::vector<Expr> accesses = loads_of(op, tensor);
  if (tensor == op.target->buffer || access_stride(accesses.front(), across.index) != 1) return false;
  int64_t elements = 1;
  int64_t row = 1;
  for (size_t dimension = 0; dimension < tensor->shape.size(); ++dimension) {
    const std::optional<int64_t> span = span_in_tile(op, accesses, dimension, cuts);
    if (!span) return false;
    elements = saturating_mul(elements, *span);
    if (uses(accesses.front()[dimension], across.index)) row = *span;
  }
  int64_t reads = std::ssize(accesses);
  for (const Axis& axis : op.axes) {
    const int64_t points = cuts.contains(axis.name) ? cuts.at(axis.name).points() : 1;
    if (uses(accesses.front(), axis.index))
      reads = saturating_mul(reads, axis.kind == AxisKind::Reduce ? axis.largest_extent() : points);
  }
  return row > cuts.at(across.name).points() && reads / kFewestReads >= elements &&
         elements <=
             std::min<int64_t>(kLargestBoxBytes, site.scheduler.gpu().shared_bytes / 2) / bytes_of(tensor->type);
}

/// A tile spans the last `rank` axes. A thread takes neighbouring points of the first of them, whose windows overlap in
/// its registers, and the threads lie along the others.
AxisCuts plan_tile(const GpuSite& site, const TileOp& op, const Names& axes, size_t rank) {
  const auto fitted = [&](int64_t threads, const std::string& axis) {
    return std::min(threads, power_above(axis_named(op, axis).largest_extent()));
  };
  const int64_t width = rank == 3 ? kWarpThreads : site.usual_threads() / static_cast<int64_t>(rank);
  AxisCuts cuts = {{axes.back(), {.threads = fitted(width, axes.back())}}};
  if (rank == 3) cuts[axes[axes.size() - 2]].threads = fitted(site.usual_threads() / width, axes[axes.size() - 2]);
  const std::string& own = axes[axes.size() - rank];
  const int64_t turns = ceil_div(axis_named(op, own).largest_extent(), cuts[own].threads);
  const int64_t loads = std::max<int64_t>(std::ssize(collect(op.value, Op::Load)), 1);
  cuts[own].unroll = std::min({rank == 2 ? kMostOwnPoints : kMostOwnPoints / 2, turns, most_points_at_once(site, op),
                               site.cautious(kMostLoads / loads)});
  return cuts;
}

/// Rows of threads go along the rows of the box, so that no thread divides to find its element.
void share_copy(const GpuSite& site, const std::string& name, int64_t threads) {
  const TileOp op = site.scheduler.op(name);
  const Names axes = by_stride(op, long_axes(op, AxisKind::Parallel), op.value);
  site.scheduler.reorder(name, axes);
  AxisCuts cuts;
  for (const std::string& axis : std::views::reverse(axes)) {
    const int64_t extent = axis_named(op, axis).largest_extent();
    AxisCut& cut = cuts[axis] = {.threads = std::min(threads, power_below(extent))};
    threads /= cut.threads;
    if (cuts.size() <= 2) cut.unroll = std::min(ceil_div(extent, cut.threads), site.cautious(kMostUnrolledTaps));
  }
  apply_cuts(site.scheduler, name, cuts);
}

void promote(const GpuSite& site, const TileOp& op, const Names& axes, const Expr& access, AxisCuts cuts) {
  Scheduler& scheduler = site.scheduler;
  scheduler.reorder(op.name, axes);
  Names loops;
  for (const std::string& axis : axes)
    scheduler.split(op.name, axis, cuts.contains(axis) ? cuts.at(axis).points() : 1, &loops);
  scheduler.parallel(loops);
  const std::string box = scheduler.new_name(access->buffer->name + "_box");
  scheduler.step("cache_read {}.{} as {} at {}", op.name, access->buffer->name, box, loops.back());
  int64_t threads = 1;
  for (const auto& [axis, cut] : cuts) threads *= cut.threads;
  share_copy(site, box, threads);
  // The outer taps come first, since a thread's own points share what those read.
  for (const std::string& tap : by_stride(op, long_axes(op, AxisKind::Reduce), access))
    unroll_within(site, op, cuts, tap, kMostUnrolledTaps, kWindowWords);
  apply_cuts(scheduler, op.name, cuts);
}

}  // namespace

bool schedule_stencil(const GpuSite& site, const std::string& name) {
  const TileOp op = site.scheduler.op(name);
  const Names axes = by_stride(op, long_axes(op, AxisKind::Parallel), op.target);
  if (!site.has_grid || axes.empty() || op.atomic || contains(op.value, Op::Reduce) ||
      point_count(op, AxisKind::Ordered) > 1 || !std::ranges::all_of(op.axes, &Axis::is_constant) ||
      point_count(op, axes) < kMostOwnPoints * site.busy_threads()) {
    return false;
  }
  const Axis& across = axis_named(op, axes.back());
  if (across.largest_extent() < kWarpThreads || site.usual_threads() < kUsualBlockThreads) return false;
  for (const size_t rank : {2, 3, 1}) {
    if (rank > axes.size()) continue;
    const AxisCuts cuts = plan_tile(site, op, axes, rank);
    for (const Expr& access : collect(op.value, Op::Load)) {
      if (!pays_to_promote(site, op, access->buffer, cuts, across)) continue;
      promote(site, op, axes, access, cuts);
      return true;
    }
  }
  return false;
}

}  // namespace tw
