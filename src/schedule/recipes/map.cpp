#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "expr/linear.h"
#include "schedule/recipes/recipes.h"
#include "schedule/recipes/shaping.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// Along a shorter axis, arithmetic would leave most lanes idle.
constexpr int64_t kShortestVector = 4;

constexpr int64_t kDearestUnrolled = 100;
constexpr int64_t kLargestUnrolledTree = 400;
/// A gathered or scattered row is asked for this many bytes of rows ahead.
constexpr int64_t kPrefetchedBytes = 2048;

/// Where rows start anywhere in a line, the lines at the ends of a share go back and forth between cores.
constexpr int64_t kFewestPairsInRaggedShare = 8;
/// Each of these vectors holds its own copy of what repeats.
constexpr int64_t kLongestPeriod = 7;

constexpr int64_t kTransposedSide = 64;
/// With the target's lines asked for ahead, longer runs pay.
constexpr int64_t kFetchedTransposedSide = 256;
/// Shorter rows of the target follow each other so closely that the processor sees one run.
constexpr int64_t kFewestFetchedLines = 8;
/// A transpose gains from streaming sooner than others, as the prefetchers cannot follow both of its sides.
constexpr double kTransposeStreamingShare = 0.33;

int64_t unroll_for(const TileOp& op) {
  if (op.value->tree_size > kLargestUnrolledTree || contains(op.value, Op::Reduce)) return 1;
  return arithmetic_cost(op.value) <= kDearestUnrolled ? 4 : 1;
}

/// An axis along which the largest read is contiguous, when it is not along `across`.
std::optional<std::string> find_transposed_axis(const TileOp& op, const Names& axes, const Axis& across) {
  for (const Expr& access : collect(op.value, Op::Load)) {
    const int64_t stride = stride_along(access, across);
    if (stride <= 2 || stride == kIrregularStride || footprint(op, access) * 2 < point_count(op)) continue;
    for (const std::string& name : axes) {
      if (name != across.name && stride_along(access, axis_named(op, name)) == 1) return name;
    }
  }
  return std::nullopt;
}

/// A register tile writes whole cache lines, and takes the rows that it reads a few elements at a time.
void schedule_transpose(Scheduler& scheduler, const std::string& name, Names axes, const std::string& down,
                        const std::string& across) {
  const TileOp op = scheduler.op(name);
  const Leeway leeway = scheduler.leeway(name);
  const int64_t bytes = bytes_of(op.target.type());
  const int64_t lanes = lanes_for(op, axis_named(op, across), scheduler.cpu());
  const int64_t line = std::min<int64_t>(kCacheLineBytes / bytes, 16);
  const std::optional<int64_t> panel = divisor_of(element_offset(op.target), axis_named(op, across));
  const bool streams = line * bytes == kCacheLineBytes && usual_extent(axis_named(op, down)) >= line &&
                       should_stream(scheduler, op, kTransposeStreamingShare);
  // Streamed lines may go anywhere, so then the source is read from end to end. So it is for a packed panel.
  const bool follows_source = panel || streams;
  // A store that misses holds up those after it, and no prefetcher follows as many rows as a tile writes.
  const bool fetches = !follows_source &&
                       leeway.flip("prefetch", footprint(op, op.target) > scheduler.cpu().l2_bytes / 4 / bytes &&
                                                   usual_extent(axis_named(op, across)) >= kFewestFetchedLines * line);
  const int64_t side = fetches ? kFetchedTransposedSide : kTransposedSide;
  std::erase(axes, down);
  axes.insert(follows_source ? axes.end() : axes.end() - 1, down);
  scheduler.reorder(name, axes);
  if (streams) {
    distribute(scheduler, name, Names(axes.begin(), axes.end() - 1), line);
    scheduler.step("stream {}", name);
  } else if (!panel && std::ranges::all_of(op.axes, is_steady)) {
    const int64_t tasks = count_tasks(2 * estimate_cycles(op, scheduler.cpu()), scheduler.threads_for(name), leeway);
    const int64_t share = std::max(point_count(op) / tasks, kTransposedSide * kTransposedSide);
    const int64_t area = leeway.scale("area", std::min(side * side, share));
    const int64_t height =
        std::min(usual_extent(axis_named(op, down)), leeway.scale("height", std::max(area / side, line)));
    const int64_t width = std::min(usual_extent(axis_named(op, across)), area / height);
    const Names outer(axes.begin(), axes.end() - 2);
    Names loops;
    split_blocks(scheduler, name, outer, plan_blocks(extents_of(op, outer), area / (height * width)), &loops);
    scheduler.split(name, down, round_up(area / width, line), &loops);
    scheduler.split(name, across, round_up(width, line), &loops);
    if (tasks > 1) scheduler.parallel(loops);
  }
  const bool is_cheap = arithmetic_cost(op.value) <= kCheapCost && unroll_for(op) > 1;
  // Lines that would be pushed out before the next tile comes to them must be used up at once.
  const int64_t source_stride = saturating_mul(largest_stride_along(op.value, axis_named(op, across)), bytes);
  const bool takes_whole_lines = is_cheap && !follows_source &&
                                 leeway.flip("whole_lines", fetches || rows_collide(source_stride, kTransposedSide));
  scheduler.vectorize(name, across, lanes);
  scheduler.unroll(
      name, across,
      panel ? *panel / lanes : leeway.scale("unroll", is_cheap || streams ? line / lanes : 1, {50, 100, 200}));
  // As many rows of the target as a line has elements are more than a set of the cache holds, if they nearly collide.
  scheduler.unroll(name, down, takes_whole_lines ? std::max(fetches ? line / 2 : line, 16 / bytes) : 16 / bytes);
  if (fetches) scheduler.step("prefetch {}.{} along {} by {}", name, op.target->buffer->name, across, 2 * line);
}

/// The processor's own prefetcher cannot foresee rows that are chosen by loaded subscripts.
void prefetch_rows(Scheduler& scheduler, const std::string& name, const std::string& across) {
  const TileOp op = scheduler.op(name);
  const int64_t row_bytes =
      across.empty() ? 1 : saturating_mul(usual_extent(axis_named(op, across)), bytes_of(op.target.type()));
  std::vector<Buffer> done;
  for (const Expr& access : touched_by(op)) {
    const Buffer& buffer = access->buffer;
    const auto jumps = [&](const Axis& axis) {
      return axis.name != across && stride_along(access, axis) == kIrregularStride;
    };
    const auto along = std::find_if(op.axes.rbegin(), op.axes.rend(), jumps);
    if (along == op.axes.rend() || !contains(element_offset(access), Op::Load) || row_bytes > 2 * kPrefetchedBytes ||
        bytes_of(buffer) < scheduler.cpu().l2_bytes || std::ranges::count(done, buffer) > 0) {
      continue;
    }
    scheduler.step(
        "prefetch {}.{} along {} by {}", name, buffer->name, along->name,
        scheduler.leeway(name).scale("prefetch_distance", std::clamp<int64_t>(kPrefetchedBytes / row_bytes, 1, 16)));
    done.push_back(buffer);
  }
}

/// Only the parallel axes of a scatter or a scan may move. One that is contiguous goes innermost, for the lanes.
void schedule_ordered(Scheduler& scheduler, const std::string& name) {
  const TileOp op = scheduler.op(name);
  Names outer = by_stride(op, long_axes(op, AxisKind::Parallel), op.target);
  const Names ordered = long_axes(op, AxisKind::Ordered);
  std::string across;
  if (!outer.empty() && stride_along(op.target, axis_named(op, outer.back())) == 1) across = outer.back();
  Names order = outer;
  order.insert(order.end() - (across.empty() ? 0 : 1), ordered.begin(), ordered.end());
  scheduler.reorder(name, order);
  // Threads that share a row should not share its cache lines, nor the pairs of lines that are fetched together.
  const int64_t row = across.empty() ? 1 : usual_extent(axis_named(op, across));
  const int64_t line_pair = 2 * kCacheLineBytes / bytes_of(op.target.type());
  const int64_t narrowest = row % line_pair == 0 ? 1 : kFewestPairsInRaggedShare * line_pair;
  const int64_t shares = std::clamp<int64_t>(row / narrowest, 1, scheduler.threads_for(name));
  distribute(scheduler, name, outer, across.empty() ? 1 : round_up(ceil_div(row, shares), line_pair));
  if (!across.empty()) {
    scheduler.vectorize(name, across, lanes_for(op, axis_named(op, across), scheduler.cpu()));
    scheduler.unroll(name, across, scheduler.leeway(name).scale("unroll", unroll_for(op), {25, 50, 100, 200}));
  }
  prefetch_rows(scheduler, name, across);
}

/// After how many vectors the rows of a short last axis start in the first lane again, if all that the operation reads
/// either goes on from row to row or is the same for each, as a colour's scale is. Vectors can then run across rows.
std::optional<int64_t> find_period(const TileOp& op, const Axis& outer, const Axis& inner, const CpuDescription& cpu) {
  const int64_t lanes = native_lanes(op, cpu);
  const int64_t row = usual_extent(inner);
  if (!inner.is_constant() || !outer.is_constant() || row >= 2 * lanes || row % lanes == 0 ||
      usual_extent(outer) < 4 * lanes || unroll_for(op) == 1 || stride_along(op.target, inner) != 1) {
    return std::nullopt;
  }
  const auto fits = [&](const Expr& access) {
    const Expr offset = element_offset(access);
    return !uses(access, outer.index) || (stride_in(offset, inner.index) == 1 && stride_in(offset, outer.index) == row);
  };
  const Expr without_loads = rewrite(
      op.value, [](const Expr& expr) { return expr.op() == Op::Load ? Expr(make_var("loaded", expr.type())) : expr; });
  const int64_t period = row / std::gcd(row, lanes);
  if (period > kLongestPeriod || uses(without_loads, outer.index) || !std::ranges::all_of(touched_by(op), fits))
    return std::nullopt;
  return period;
}

}  // namespace

void schedule_map(Scheduler& scheduler, const std::string& name) {
  TileOp op = scheduler.op(name);
  if (!long_axes(op, AxisKind::Ordered).empty()) {
    schedule_ordered(scheduler, name);
    return;
  }
  Names axes = fuse_dense(scheduler, name, by_stride(op, long_axes(op, AxisKind::Parallel), op.target));
  if (axes.empty()) return;
  op = scheduler.op(name);
  Axis across = axis_named(op, axes.back());
  if (const std::optional<std::string> down = find_transposed_axis(op, axes, across)) {
    schedule_transpose(scheduler, name, axes, *down, across.name);
    return;
  }
  int64_t unroll = unroll_for(op);
  const std::optional<int64_t> period =
      axes.size() > 1 ? find_period(op, axis_named(op, axes[axes.size() - 2]), across, scheduler.cpu()) : std::nullopt;
  if (period) {
    const std::string fused = scheduler.fuse(name, Names(axes.end() - 2, axes.end()));
    axes.pop_back();
    axes.back() = fused;
    op = scheduler.op(name);
    across = axis_named(op, fused);
  } else if (axes.size() > 1 && across.is_constant() && usual_extent(across) < kShortestVector && unroll > 1 &&
             arithmetic_cost(op.value) > kCheapCost) {
    scheduler.unroll(name, across.name, usual_extent(across));
    across = axis_named(op, axes[axes.size() - 2]);
    unroll = 1;
  }
  int64_t lanes = lanes_for(op, across, scheduler.cpu());
  // Unrolling would repeat the loop of an inner reduction. Wider vectors give the one loop several accumulators.
  const bool has_inner_loop =
      lanes > 1 && contains(op.value, Op::Reduce) && !divisor_of(element_offset(op.target), across);
  const int64_t widest = has_inner_loop ? std::min({4 * lanes, usual_extent(across), kMostLanes}) : lanes;
  while (2 * lanes <= widest) lanes *= 2;
  unroll =
      round_up(scheduler.leeway(name).scale("unroll", period ? 2 : unroll, {25, 50, 100, 200}), period.value_or(1));
  // A turn that fills one panel of a packed buffer needs no division to find it.
  if (const std::optional<int64_t> panel = divisor_of(element_offset(op.target), across)) {
    unroll = std::clamp<int64_t>(*panel / lanes, 1, scheduler.cpu().vector_registers);
  }
  distribute(scheduler, name, axes, std::max(lanes * unroll, kCacheLineBytes / bytes_of(op.target.type())));
  if (!period) stage_shared_operands(scheduler, name, across.name);
  scheduler.vectorize(name, across.name, lanes);
  scheduler.unroll(name, across.name, unroll);
  prefetch_rows(scheduler, name, across.name);
  if (stride_along(op.target, across) == 1 && should_stream(scheduler, op, kStreamingShare))
    scheduler.step("stream {}", name);
  prefetch_arguments(scheduler, name, across.name);
}

}  // namespace tw
