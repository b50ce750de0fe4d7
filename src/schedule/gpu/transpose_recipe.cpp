#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "schedule/gpu/cuts.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kTileSide = 64;
constexpr int64_t kTileBytes = 16384;
/// The first cache merges the accesses to so few rows.
constexpr int64_t kShortestSide = 9;
constexpr size_t kMostStagedOperands = 4;

/// Whether a large load in `expr` runs along `down`, and takes long strides along `across`.
bool is_crosswise(const TileOp& op, const Expr& expr, const Axis& down, const Axis& across) {
  return std::ranges::any_of(collect(expr, Op::Load), [&](const Expr& access) {
    return stride_along(access, down) == 1 && stride_along(access, across) > 1 &&
           !contains(element_offset(access), Op::Load) && footprint(op, access) > point_count(op) / 2;
  });
}

/// Covers a tile in one turn, each warp taking whole lines of the innermost axis.
void cover(const GpuSite& site, const std::string& name, const Names& axes, const std::unordered_set<Buffer>& on_chip) {
  site.scheduler.reorder(name, axes);
  const TileOp op = site.scheduler.op(name);
  const std::vector<Expr> heavy = heavy_accesses(op, on_chip);
  AxisCuts cuts;
  int64_t threads = site.usual_threads();
  int64_t points = most_points_at_once(site, op);
  for (const std::string& axis : std::views::reverse(axes)) {
    AxisCut& cut = cuts[axis];
    const Axis& own = axis_named(op, axis);
    int64_t most = threads;
    if (axis == axes.back()) {
      cut.lanes = choose_lanes(site, op, axis, heavy);
      const int64_t rows = point_count(op) / own.largest_extent();
      const int64_t line = std::min(kGpuLineBytes / (cut.lanes * element_bytes_along(own, heavy)), site.warp_threads());
      most = std::max(line, threads / power_above(rows));
    }
    cut.threads = std::min(most, power_above(ceil_div(own.largest_extent(), cut.lanes)));
    cut.unroll = std::clamp<int64_t>(points / cut.lanes, 1, ceil_div(own.largest_extent(), cut.points()));
    threads = std::max<int64_t>(threads / cut.threads, 1);
    points /= cut.lanes * cut.unroll;
  }
  apply_cuts(site.scheduler, name, cuts);
}

void stage_and_cover(const GpuSite& site, const std::string& name, const Names& others, const std::string& down,
                     const std::string& across, const Names& operands) {
  Scheduler& scheduler = site.scheduler;
  std::unordered_set<Buffer> on_chip;
  // Staging an operand renames the later ones that read the same tensor first.
  for (const std::string& operand : std::views::reverse(operands)) {
    const TileOp op = scheduler.op(name);
    const std::vector<Operand> current = operands_of(op);
    const auto found = std::ranges::find(current, operand, &Operand::name);
    if (found == current.end() || !uses(found->value, axis_named(op, down).index)) continue;
    Names layout = others;
    layout.insert(layout.end(), {across, down});
    std::erase_if(layout, [&](const std::string& axis) { return !uses(found->value, axis_named(op, axis).index); });
    const std::string tile = scheduler.new_name(operand.substr(0, operand.find('\'')) + "_tile");
    scheduler.step("cache_read {}.{} as {} layout {}", name, operand, tile, fmt::join(layout, " "));
    on_chip.insert(scheduler.op(tile).target->buffer);
    cover(site, tile, layout, on_chip);
  }
  Names order = others;
  order.insert(order.end(), {down, across});
  cover(site, name, order, on_chip);
}

}  // namespace

bool schedule_transpose(const GpuSite& site, const std::string& name) {
  Scheduler& scheduler = site.scheduler;
  TileOp op = scheduler.op(name);
  if (!site.has_grid || op.reduction || contains(op.value, Op::Reduce) || point_count(op, AxisKind::Ordered) > 1 ||
      point_count(op) < kTileSide * kTileSide || !std::ranges::all_of(op.axes, &Axis::is_constant)) {
    return false;
  }
  Names axes = fuse_dense(scheduler, name, by_stride(op, long_axes(op, AxisKind::Parallel), op.target));
  op = scheduler.op(name);
  const Axis across = axis_named(op, axes.back());
  axes.pop_back();
  const auto found = std::ranges::find_if(axes, [&](const std::string& axis) {
    return axis_named(op, axis).largest_extent() >= kShortestSide &&
           is_crosswise(op, op.value, axis_named(op, axis), across);
  });
  if (found == axes.end() || across.largest_extent() < kShortestSide) return false;
  const Axis down = axis_named(op, *found);
  axes.erase(found);

  Names operands;
  int64_t point_bytes = 0;
  for (const Operand& operand : operands_of(op)) {
    if (operands.size() == kMostStagedOperands || reads(operand.value, op.target->buffer) ||
        !is_crosswise(op, operand.value, down, across)) {
      continue;
    }
    operands.push_back(operand.name);
    point_bytes += bytes_of(operand.value.type());
  }
  if (operands.empty()) return false;

  const int64_t area =
      std::max(site.cautious(power_below(std::min(site.leeway.scale("area", kTileBytes, {25, 50, 100, 200}),
                                                  scheduler.gpu().shared_bytes / 2) /
                                         std::max<int64_t>(point_bytes, 2))),
               site.usual_threads());
  if (area < kTileSide) return false;
  const int64_t first_width =
      std::min(power_above(across.largest_extent()), area >= kTileSide * kTileSide ? kTileSide : kTileSide / 2);
  const int64_t height = std::min(power_above(down.largest_extent()), area / first_width);
  const int64_t width = std::min(power_above(across.largest_extent()), area / height);
  axes = fuse_all(scheduler, name, axes);
  AxisCuts sides = {{down.name, {.unroll = height}}, {across.name, {.unroll = width}}};
  if (!axes.empty()) sides[axes.back()] = {.unroll = area / (width * height)};
  Names grid = axes;
  grid.insert(grid.end(), {down.name, across.name});
  make_grid(site, name, grid, sides);
  stage_and_cover(site, name, axes, down.name, across.name, operands);
  return true;
}

}  // namespace tw
