#include "schedule/gpu/cuts.h"

#include <algorithm>
#include <bit>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "schedule/gpu/thread_transforms.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "target/gpu_plan.h"
#include "tile/matrix_instruction.h"

namespace tw {
namespace {

/// Roughly the operations in the longest straight code worth compiling.
constexpr int64_t kLargestUnrolledCost = 2048;
constexpr int64_t kMostPointsAtOnce = 128;
constexpr int64_t kMostFusedPoints = int64_t{1} << 60;

/// As `stride_along`, but 0 where the first two points share an element, as under a division.
int64_t step_along(const Expr& access, const Axis& axis) {
  const auto at = [&](int64_t point) { return substitute_and_simplify(access, {{axis.index, index_constant(point)}}); };
  return at(0) == at(1) ? 0 : stride_along(access, axis);
}

int64_t aligned_lanes(const Expr& access, const Axis& axis, int64_t lanes, const Alignments& alignments) {
  const Expr offset = element_offset(access);
  for (; lanes > 1; lanes /= 2) {
    const Var vector =
        make_var("vector", ScalarType::I64, {.lowest = 0, .highest = (axis.largest_extent() - 1) / lanes});
    const Var lane = make_var("lane", ScalarType::I64, {.lowest = 0, .highest = lanes - 1});
    const Expr run = substitute_and_simplify(offset, {{axis.index, vector * lanes + lane}});
    if (is_aligned_run(make_expr({.op = Op::Read, .type = access.type(), .operands = {run}, .buffer = access->buffer}),
                       lane, lanes, alignments)) {
      break;
    }
  }
  return lanes;
}

/// The different values that the unrolled points give a subscript: in a sliding window, fewer than there are points.
int64_t count_unrolled_values(const TileOp& op, const Expr& subscript, const AxisCuts& cuts) {
  int64_t points = 1;
  int64_t span = 1;
  for (const auto& [name, cut] : cuts) {
    const Var& index = axis_named(op, name).index;
    if (cut.lanes * cut.threads > 1 || !uses(subscript, index)) continue;
    const int64_t stride =
        std::clamp(stride_in(subscript, index).value_or(kIrregularStride), -kIrregularStride, kIrregularStride);
    points *= cut.unroll;
    span += std::abs(stride) * (cut.unroll - 1);
  }
  return std::min(points, span);
}

int64_t count_loaded_words(const TileOp& op, const AxisCuts& cuts) {
  int64_t words = 0;
  for (const Expr& access : collect(op.value, Op::Load)) {
    int64_t vectors = 1;
    int64_t own_vectors = 1;
    int64_t most_own_vectors = 1;
    int64_t bytes = bytes_of(access.type());
    for (const auto& [name, cut] : cuts) {
      const Axis& axis = axis_named(op, name);
      if (!uses(access, axis.index)) continue;
      (cut.lanes * cut.threads > 1 ? vectors : most_own_vectors) *= cut.unroll;
      if (const int64_t step = step_along(access, axis); step > 0) (step == 1 ? bytes : vectors) *= cut.lanes;
    }
    for (const Expr& subscript : access->operands)
      own_vectors = saturating_mul(own_vectors, count_unrolled_values(op, subscript, cuts));
    words += vectors * std::min(own_vectors, most_own_vectors) * ceil_div(bytes, 4);
  }
  return words;
}

}  // namespace

bool GpuSite::may_be_atomic(const TileOp& op) const {
  if (!can_be_atomic(op)) return false;
  const Buffer& target = op.target->buffer;
  if (bytes_of(target->type) == 8) return options.has_wide_atomics;
  // OpenCL swaps nothing narrower than a word.
  const auto known = options.alignments.find(target);
  return bytes_of(target->type) == 4 || scheduler.gpu().has_warps() ||
         fills_words(target, known == options.alignments.end() ? kGpuVectorBytes : known->second, 4);
}

int64_t power_below(int64_t count) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(count, 1))));
}

int64_t power_above(int64_t count) { return power_below(2 * std::min(count, kMostFusedPoints) - 1); }

std::vector<Expr> heavy_accesses(const TileOp& op, const std::unordered_set<Buffer>& on_chip) {
  std::vector<Expr> accesses = touched_by(op);
  std::erase_if(accesses, [&](const Expr& access) { return on_chip.contains(access->buffer); });
  int64_t most = 0;
  for (const Expr& access : accesses) most = std::max(most, footprint(op, access));
  std::erase_if(accesses, [&](const Expr& access) { return footprint(op, access) < most / 4; });
  return accesses;
}

int64_t element_bytes_along(const Axis& axis, const std::vector<Expr>& accesses) {
  int64_t bytes = 0;
  for (const Expr& access : accesses) {
    if (step_along(access, axis) == 1) bytes = std::max<int64_t>(bytes, bytes_of(access.type()));
  }
  return bytes == 0 ? 2 : bytes;
}

int64_t choose_lanes(const GpuSite& site, const TileOp& op, const std::string& axis_name,
                     const std::vector<Expr>& accesses) {
  const Axis& axis = axis_named(op, axis_name);
  int64_t lanes = std::min({kGpuVectorBytes / element_bytes_along(axis, accesses), power_below(axis.largest_extent()),
                            power_below(most_points_at_once(site, op))});
  for (const Expr& access : accesses) {
    const int64_t stride = step_along(access, axis);
    if (stride != 0 && stride != kIrregularStride) lanes = aligned_lanes(access, axis, lanes, site.options.alignments);
  }
  return lanes;
}

int64_t most_points_at_once(const GpuSite& site, const TileOp& op) {
  int64_t cost = 1;
  for (const Expr& root : expressions_of(op)) {
    if (contains(root, Op::Reduce)) return 1;
    cost = saturating_add(cost, saturating_add(arithmetic_cost(root), 2 * std::ssize(collect(root, Op::Load))));
  }
  return site.cautious(std::min(kLargestUnrolledCost / cost, kMostPointsAtOnce));
}

void unroll_within(const GpuSite& site, const TileOp& op, AxisCuts& cuts, const std::string& axis, int64_t most,
                   int64_t words) {
  most = site.leeway.scale("unroll", most, {25, 50, 100, 200});
  words = site.leeway.scale("unroll", words, {25, 50, 100, 200});
  AxisCut& cut = cuts[axis];
  int64_t points = 1;
  for (const auto& [name, other] : cuts) points *= other.lanes * other.unroll;
  const int64_t extent = axis_named(op, axis).largest_extent();
  cut.unroll =
      std::max<int64_t>(std::min({most, ceil_div(extent, cut.points()), most_points_at_once(site, op) / points}), 1);
  while (cut.unroll > 1 && count_loaded_words(op, cuts) > site.cautious(words))
    cut.unroll = power_below(cut.unroll - 1);
}

Names fuse_all(Scheduler& scheduler, const std::string& op_name, const Names& axes) {
  scheduler.reorder(op_name, axes);
  const TileOp op = scheduler.op(op_name);
  Names fused;
  for (auto first = axes.begin(); first != axes.end();) {
    auto end = first + 1;
    while (end != axes.end() && axis_named(op, *end).is_constant() &&
           point_count(op, Names(first, end + 1)) < kMostFusedPoints) {
      ++end;
    }
    fused.push_back(scheduler.fuse(op_name, Names(first, end)));
    first = end;
  }
  return fused;
}

void make_grid(const GpuSite& site, const std::string& op_name, Names axes, const AxisCuts& cuts, Names loops) {
  if (!site.has_grid) return;
  const TileOp op = site.scheduler.op(op_name);
  const auto varies = [&](const std::string& axis) { return !axis_named(op, axis).is_constant(); };
  // Only the outermost of the parallel loops may have a count that varies.
  std::ranges::stable_partition(axes, varies);
  for (const std::string& axis : axes) {
    if (varies(axis) && !loops.empty()) continue;
    site.scheduler.split(op_name, axis, cuts.contains(axis) ? cuts.at(axis).points() : 1, &loops);
  }
  site.scheduler.parallel(loops);
}

void apply_cuts(Scheduler& scheduler, const std::string& op_name, const AxisCuts& cuts) {
  for (const Axis& axis : scheduler.op(op_name).axes) {
    const auto found = cuts.find(axis.name);
    if (found == cuts.end()) continue;
    const AxisCut& cut = found->second;
    scheduler.vectorize(op_name, axis.name, cut.lanes);
    if (cut.threads > 1) scheduler.step("spread {}.{} over {}", op_name, axis.name, cut.threads);
    scheduler.unroll(op_name, axis.name,
                     std::min(cut.unroll, ceil_div(axis.largest_extent(), cut.lanes * cut.threads)));
  }
}

std::optional<TileRequest> vary_tile(const GpuTile& tile, TileRequest request, const Leeway& leeway) {
  const MatrixShape& usual = tile.block;
  const MatrixShape grain = request.warp.value_or(unit_of(tile.instruction) == MatrixUnit::Thread
                                                      ? MatrixShape{8, 8, 2}
                                                      : MatrixShape{tile.instruction.m, 16, tile.instruction.k});
  const auto vary = [&](const char* role, int64_t size, int64_t multiple, std::initializer_list<int> percents) {
    const int64_t scaled = request.block ? size : leeway.scale(role, size, percents);
    return scaled == size ? size : round_up(scaled, multiple);
  };
  const MatrixShape block{vary("block_rows", usual.m, grain.m, {25, 50, 100, 200}),
                          vary("block_columns", usual.n, grain.n, {25, 50, 75, 100, 150, 200}),
                          request.warp ? usual.k : vary("block_depth", usual.k, grain.k, {50, 100, 200})};
  const std::optional<int> stages = request.stages ? std::nullopt : leeway.pick("stages", {1, 2, 3, 4, 5, 6});
  if (block == usual && !stages) return std::nullopt;
  request.block = block;
  if (stages) request.stages = stages;
  return request;
}

std::string new_name_pair(Scheduler& scheduler, const std::string& wanted, const std::string& suffix) {
  std::string name = scheduler.new_name(wanted);
  while (scheduler.new_name(name + suffix) != name + suffix) name = scheduler.new_name(wanted);
  return name;
}

}  // namespace tw
