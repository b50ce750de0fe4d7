#include "schedule/gpu/contraction_search.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/integer.h"
#include "target/gpu_plan.h"
#include "target/occupancy.h"

namespace tw {
namespace {

constexpr int64_t kLongestBlockSide = 256;
constexpr int64_t kMostUsefulWarps = 8;
constexpr int64_t kMostParts = 1024;
/// No total adds up more float terms than this on its own, so that a long sum is as accurate as a blocked one.
constexpr int64_t kDeepestFloatPart = 65536;
/// Each step of caution leaves this many more registers unplanned.
constexpr int64_t kCautiousRegisters = 40;
/// The main loop of threads on their own is unrolled. It is kept under this many instructions.
constexpr int64_t kLongestUnrolledTurn = 2048;
constexpr int64_t kRoomyTotals = 64;
constexpr int64_t kMostCrowdedCopies = 4;
/// The model is rough, so only an estimate of at least this gain is worth a word.
constexpr double kAdvisedGain = 1.5;

using Shapes = std::vector<MatrixShape>;

Diagnostic mismatch(std::string message, std::string hint) {
  return {.code = Code::Schedule, .message = std::move(message), .hint = std::move(hint)};
}

bool divides(const MatrixShape& part, const MatrixShape& whole) {
  return whole.m % part.m == 0 && whole.n % part.n == 0 && whole.k % part.k == 0;
}

std::optional<Diagnostic> find_mismatch(const GpuTile& tile) {
  const auto& [block, warp, instruction, stages] = tile;
  if (!divides(warp, block) || warp.k != block.k) {
    return mismatch(fmt::format("warps of {} do not tile a block of {}", to_string(warp), to_string(block)),
                    "the block's rows and columns must be multiples of a warp's, and their depths must be equal");
  }
  if (!divides(instruction, warp)) {
    return mismatch(fmt::format("instructions of {} do not tile a warp's {}", to_string(instruction), to_string(warp)),
                    "each extent of the warp must be a multiple of the instruction's");
  }
  if (std::min({warp.m, warp.n, warp.k}) < 2 || !arrange_lanes(warp)) {
    return mismatch(fmt::format("32 threads cannot share a warp's {}", to_string(warp)),
                    "give a warp multiples of 8 rows and columns, and a depth of 2 or more");
  }
  if (stages > kMostStages) {
    return mismatch(fmt::format("a pipeline cannot have {} stages", stages),
                    fmt::format("use at most {}", kMostStages));
  }
  return std::nullopt;
}

class Search {
 public:
  Search(const Contraction& contraction, const GpuDescription& gpu, const TileRequest& request, int caution)
      : contraction_(contraction), gpu_(gpu), request_(request), caution_(caution) {
    for (const MatrixShape& instruction : instructions()) {
      for (const MatrixShape& block : blocks(instruction)) {
        for (const MatrixShape& warp : warps(instruction, block)) {
          const bool adapts = unit_of(instruction) == MatrixUnit::Warpgroup && !request.instruction;
          consider({.block = block, .warp = warp, .instruction = adapts ? warpgroup_instruction(warp.n) : instruction});
        }
      }
    }
  }

  [[nodiscard]] const std::optional<ContractionPlan>& best() const { return best_; }
  [[nodiscard]] bool has_room() const { return best_ && shortfall_ <= 0; }
  /// Why the most likely reading of the request does not fit.
  [[nodiscard]] const Diagnostic& refusal() const { return *refusal_; }

 private:
  /// A warpgroup's instruction stands for all its widths.
  [[nodiscard]] Shapes instructions() const {
    if (request_.instruction) return {*request_.instruction};
    if (!contraction_.uses_tensor_cores) return {MatrixShape{}};
    Shapes shapes = warp_instructions(contraction_.kind, gpu_);
    // The slower shapes are only for a tile that the fastest does not divide.
    if (const auto given = request_.warp ? request_.warp : request_.block; !given || divides(shapes.front(), *given))
      shapes.resize(1);
    if (has_warpgroup_instructions(contraction_.kind, gpu_)) shapes.push_back(warpgroup_instruction(16));
    return shapes;
  }

  [[nodiscard]] std::vector<int64_t> depths(const MatrixShape& instruction) const {
    const int64_t row = 128 / contraction_.operands.front().demand.element_bytes;
    std::vector<int64_t> depths = {row, row / 2};
    if (unit_of(instruction) == MatrixUnit::Thread)
      depths = contraction_.term_cost > 2 ? std::vector<int64_t>{8, 4} : std::vector<int64_t>{16, 8};
    for (int64_t& depth : depths)
      depth = std::min(round_up(depth, instruction.k), round_up(contraction_.size.k, instruction.k));
    return depths;
  }

  /// Powers of two from `least`, up to the first that covers `extent`.
  static std::vector<int64_t> sides(int64_t least, int64_t extent) {
    std::vector<int64_t> sides = {least};
    while (sides.back() < extent && 2 * sides.back() <= kLongestBlockSide) sides.push_back(2 * sides.back());
    return sides;
  }

  [[nodiscard]] Shapes blocks(const MatrixShape& instruction) const {
    if (request_.block) return {*request_.block};
    const MatrixShape least = request_.warp.value_or(
        MatrixShape{std::max<int64_t>(instruction.m, 4), std::max<int64_t>(instruction.n, 8), instruction.k});
    std::vector<int64_t> widths = sides(least.n, contraction_.size.n);
    if (unit_of(instruction) == MatrixUnit::Warpgroup && !request_.instruction && !request_.warp) {
      widths.insert(widths.end(), {96, 192});
    }
    Shapes shapes;
    for (const int64_t k : request_.warp ? std::vector{least.k} : depths(instruction)) {
      for (const int64_t m : sides(least.m, contraction_.size.m)) {
        for (const int64_t n : widths) shapes.push_back({m, n, k});
      }
    }
    return shapes;
  }

  [[nodiscard]] Shapes warps(const MatrixShape& instruction, const MatrixShape& block) const {
    if (request_.warp) return {*request_.warp};
    const int64_t most = unit_of(instruction) == MatrixUnit::Warpgroup ? 2 : kMostUsefulWarps;
    Shapes shapes;
    for (int64_t down = most; down >= 1; --down) {
      for (int64_t across = most / down; across >= 1; --across) {
        if (block.m % down == 0 && block.n % across == 0) shapes.push_back({block.m / down, block.n / across, block.k});
      }
    }
    return shapes;
  }

  [[nodiscard]] std::vector<int> stage_counts(const GpuTile& tile) const {
    if (request_.stages) return {*request_.stages};
    if (unit_of(tile.instruction) == MatrixUnit::Warpgroup) return {2, 3, 4, 5, 6, 8, 12, 16};
    if (contraction_.size.k <= tile.block.k) return {1};
    const auto is_async = [](const ContractionOperand& operand) { return operand.demand.route.held_bytes == 0; };
    return std::ranges::any_of(contraction_.operands, is_async) ? std::vector{2, 3, 4} : std::vector{2};
  }

  void consider(GpuTile tile) {
    const MatrixUnit unit = unit_of(tile.instruction);
    for (const int stages : stage_counts(tile)) {
      tile.stages = stages;
      if (refuses(find_lack(tile.instruction, contraction_.kind, gpu_), 0) || refuses(find_mismatch(tile), 1)) return;
      const bool can_team = unit == MatrixUnit::Warpgroup && computing_threads(tile) == kWarpgroupThreads;
      for (int teams = unit == MatrixUnit::Warpgroup ? 1 : 0, last = can_team ? 2 : teams; teams <= last; ++teams) {
        const ContractionPlan plan{.tile = tile, .teams = teams};
        const TileDemand demand = demand_of(contraction_, plan);
        if (!refuses(find_excess(demand, gpu_), 2)) rank(plan, demand);
      }
    }
  }

  /// Keeps the first refusal of those that passed the most checks.
  bool refuses(std::optional<Diagnostic> refusal, int checks_passed) {
    if (!refusal) return false;
    if (!refusal_ || checks_passed > checks_passed_) {
      refusal_ = std::move(refusal);
      checks_passed_ = checks_passed;
    }
    return true;
  }

  void rank(ContractionPlan plan, const TileDemand& demand) {
    const int64_t shortfall = std::max<int64_t>(demand.register_shortfall(gpu_) + caution_ * kCautiousRegisters, 0);
    if (best_ && shortfall > shortfall_) return;
    const int64_t depth = contraction_.size.k;
    const int64_t step = plan.tile.block.k;
    const bool is_float_sum = is_float(contraction_.total_type) && contraction_.reduction == ReduceKind::Sum;
    const int64_t fewest = is_float_sum ? ceil_div(depth, kDeepestFloatPart) : 1;
    const int64_t most = std::max(fewest, std::min(kMostParts, depth / (2 * step)));
    for (int64_t parts = fewest; parts <= most; parts += std::max<int64_t>(parts / 3, 1)) {
      plan.part_depth = parts > 1 ? round_up(ceil_div(depth, parts), step) : 0;
      const double cycles = estimate_gpu_cycles(contraction_, plan, gpu_) * handicap(demand);
      if (best_ && shortfall == shortfall_ && cycles >= cycles_) continue;
      best_ = plan;
      cycles_ = cycles;
      shortfall_ = shortfall;
    }
  }

  /// Beside the most totals there is room for only a few guarded copies of single elements. With more, ptxas runs short
  /// of registers, and stops keeping each instruction's operands in different banks.
  [[nodiscard]] bool is_crowded(const TileDemand& demand) const {
    const MatrixShape& block = demand.tile.block;
    bool has_guards = contraction_.size.m % block.m != 0 || contraction_.size.n % block.n != 0;
    int64_t elements = 0;
    for (const auto& [outer, inner, element_bytes, route] : demand.operands) {
      has_guards = has_guards || !route.is_affine;
      if (route.run_bytes < kGpuVectorBytes) elements += extent_along(block, outer) * extent_along(block, inner);
    }
    return has_guards && demand.total_registers() > kRoomyTotals && elements > kMostCrowdedCopies * demand.threads();
  }

  /// Ranks last what would run, but only if nothing else does.
  [[nodiscard]] double handicap(const TileDemand& demand) const {
    if (demand.unit() == MatrixUnit::Thread) {
      const int64_t unrolled = demand.total_registers() * demand.tile.block.k * contraction_.term_cost;
      // OpenCL does not say how many registers a thread can have, nor that it has run short of them.
      const bool may_spill = gpu_.has_warps() ? is_crowded(demand) : demand.total_registers() > kRoomyTotals;
      return std::max(static_cast<double>(unrolled) / kLongestUnrolledTurn, may_spill ? 2.0 : 1.0);
    }
    // Whoever names a warp's share and no instruction means a warp.
    return demand.unit() == MatrixUnit::Warpgroup && request_.warp && !request_.instruction ? 1000 : 1;
  }

  const Contraction& contraction_;
  const GpuDescription& gpu_;
  const TileRequest& request_;
  int caution_;
  std::optional<ContractionPlan> best_;
  double cycles_ = 0;
  int64_t shortfall_ = 0;
  std::optional<Diagnostic> refusal_;
  int checks_passed_ = 0;
};

/// A tile that fits with room to spare, from as much of the request as allows one.
std::optional<GpuTile> nearest_tile(const Contraction& contraction, const GpuDescription& gpu,
                                    const TileRequest& request) {
  // Each bit gives up one part, and the low bits are the parts that matter least.
  constexpr unsigned kAllGivenUp = 15;
  for (unsigned given_up = 1; given_up <= kAllGivenUp; ++given_up) {
    TileRequest kept = request;
    if ((given_up & 1U) != 0) kept.stages.reset();
    if ((given_up & 2U) != 0) kept.instruction.reset();
    if ((given_up & 4U) != 0) kept.warp.reset();
    if ((given_up & 8U) != 0) kept.block.reset();
    const Search search(contraction, gpu, kept, 0);
    if (search.has_room() || (given_up == kAllGivenUp && search.best())) return search.best()->tile;
  }
  return std::nullopt;
}

double best_cycles(const Contraction& contraction, const GpuDescription& gpu, const TileRequest& request) {
  const Search search(contraction, gpu, request, 0);
  return search.best() ? estimate_gpu_cycles(contraction, *search.best(), gpu) : 0;
}

}  // namespace

ContractionPlan plan_gpu_contraction(const Contraction& contraction, const GpuDescription& gpu,
                                     const TileRequest& request, int caution) {
  const Search search(contraction, gpu, request, caution);
  if (search.best()) return *search.best();
  Diagnostic refusal = search.refusal();
  refusal.message = fmt::format("the tile of '{}' does not fit: {}", contraction.op, refusal.message);
  if (const std::optional<GpuTile> nearest = nearest_tile(contraction, gpu, request))
    refusal.tile = to_string(*nearest);
  throw Error(std::move(refusal));
}

std::optional<GpuTile> default_contraction_tile(const Contraction& contraction, const GpuDescription& gpu,
                                                int caution) {
  const std::optional<ContractionPlan> plan = Search(contraction, gpu, {}, caution).best();
  return plan ? std::optional(plan->tile) : std::nullopt;
}

std::vector<std::string> advise_on_tile(const Contraction& contraction, const GpuTile& tile,
                                        const GpuDescription& gpu) {
  std::vector<std::string> advice;
  const Search unbound(contraction, gpu, {}, 0);
  if (!unbound.best()) return advice;
  const int64_t warps = computing_threads(tile) / kWarpThreads;
  if (warps > kMostUsefulWarps && unit_of(tile.instruction) != MatrixUnit::Warpgroup) {
    const TileRequest same_block{.block = tile.block, .instruction = tile.instruction};
    const Search search(contraction, gpu, same_block, 0);
    advice.push_back(fmt::format(
        "'{}': {} warps is a poor choice for a block. A warp with only {}x{} totals reads shared memory more often for "
        "each "
        "term, and each thread can have only {} registers. Use 4 or 8 warps: --tile {}",
        contraction.op, warps, tile.warp.m, tile.warp.n, register_budget(gpu, static_cast<int>(warps * kWarpThreads)),
        to_string((search.has_room() ? search : unbound).best()->tile)));
  }
  if (tile.stages > 2 && !gpu.has_async_copies()) {
    GpuTile shallower = tile;
    shallower.stages = 2;
    advice.push_back(
        fmt::format("'{}': {} has no asynchronous copies, so more than 2 stages only take shared memory: --tile {}",
                    contraction.op, gpu.architecture(), to_string(shallower)));
  }
  const TileRequest exact{
      .block = tile.block, .warp = tile.warp, .instruction = tile.instruction, .stages = tile.stages};
  const double gain = best_cycles(contraction, gpu, exact) / estimate_gpu_cycles(contraction, *unbound.best(), gpu);
  if (gain >= kAdvisedGain) {
    advice.push_back(
        fmt::format("'{}': for these sizes, a rough model expects --tile {} to be about {:.1f} times as fast",
                    contraction.op, to_string(unbound.best()->tile), gain));
  }
  return advice;
}

}  // namespace tw
