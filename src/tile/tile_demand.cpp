#include "tile/tile_demand.h"

#include <fmt/core.h>

#include <algorithm>

#include "expr/simplify.h"
#include "support/integer.h"
#include "target/gpu_plan.h"
#include "target/occupancy.h"
#include "tile/access.h"
#include "tile/operand_forms.h"

namespace tw {
namespace {

constexpr int64_t kRegisterBytes = 4;
/// For addresses and counters: what a main loop takes at ease, and the least that it can do with.
constexpr int64_t kSpareRegisters = 32;
constexpr int64_t kFewestSpareRegisters = 16;
/// A warpgroup has no fragments, but keeps its totals while the epilogue works on a chunk of them.
constexpr int64_t kEpilogueRegisters = 64;
/// ptxas refuses a `wgmma` unless a thread starts with this many beside that instruction's totals, however many it is
/// handed later.
constexpr int64_t kRegistersBesideAnInstruction = 26;
/// A copy with a guard or a computed address keeps about this many for each of a thread's runs.
constexpr int64_t kRegistersOfAnIrregularRun = 3;

int64_t widest_run(const Expr& source, const Axis& along, const Alignments& alignments) {
  for (int64_t width = kGpuVectorBytes / bytes_of(source.type()); width > 1; width /= 2) {
    const Var run = make_var("run", ScalarType::I64, {.lowest = 0, .highest = (along.largest_extent() - 1) / width});
    const Var lane = make_var("lane", ScalarType::I64, {.lowest = 0, .highest = width - 1});
    if (is_guarded_run(substitute_and_simplify(source, {{along.index, run * width + lane}}), lane, width, alignments))
      return width;
  }
  return 1;
}

int64_t fragment_registers(const TileDemand& demand) {
  const GpuTile& tile = demand.tile;
  if (demand.unit() == MatrixUnit::Warpgroup) return 0;
  const LaneGrid lanes = arrange_lanes(tile.warp).value_or(LaneGrid{});
  int64_t bytes = 0;
  for (const OperandDemand& operand : demand.operands) {
    const MatrixAxis across = operand.inner == MatrixAxis::Depth ? operand.outer : operand.inner;
    const int64_t extent = extent_along(tile.warp, across);
    bytes += demand.unit() == MatrixUnit::Warp
                 ? extent * tile.instruction.k * operand.element_bytes / kWarpThreads
                 : ceil_div(extent, across == MatrixAxis::Rows ? lanes.rows : lanes.columns) *
                       std::max<int64_t>(operand.element_bytes, kRegisterBytes);
  }
  return ceil_div(bytes, kRegisterBytes);
}

int64_t copy_registers(const TileDemand& demand, int64_t threads) {
  int64_t registers = 0;
  for (const auto& [outer, inner, element_bytes, route] : demand.operands) {
    const int64_t elements =
        ceil_div(extent_along(demand.tile.block, outer) * extent_along(demand.tile.block, inner), threads);
    registers += ceil_div(elements * route.held_bytes, kRegisterBytes);
    if (!route.is_affine)
      registers += kRegistersOfAnIrregularRun *
                   ceil_div(elements * element_bytes, route.held_bytes > 0 ? kGpuVectorBytes : route.run_bytes);
  }
  return registers;
}

RoleRegisters role_budgets(const TileDemand& demand, const GpuDescription& gpu) {
  const auto is_mapped = [&](const OperandDemand& operand) {
    return operand.route.only_moves && operand.route.is_affine && operand.route.run_bytes == kGpuVectorBytes &&
           extent_along(demand.tile.block, operand.outer) <= kLongestBoxSide;
  };
  const int even = register_budget(gpu, static_cast<int>(demand.threads()));
  return share_registers(demand.tile, demand.teams, !std::ranges::all_of(demand.operands, is_mapped), gpu)
      .value_or(RoleRegisters{.producer = even, .consumer = even});
}

Diagnostic excess(std::string message, std::string hint) {
  return {.code = Code::Resources, .message = std::move(message), .hint = std::move(hint)};
}

}  // namespace

OperandRoute route_of(const Expr& value, const Axis* along, const Axis* across, bool transposes,
                      const Alignments& alignments, const GpuDescription& gpu) {
  OperandRoute route{.only_moves = as_guarded_load(value).has_value(), .is_affine = true, .run_bytes = kGpuVectorBytes};
  for (const Expr& source : sources_of(value)) {
    const auto [guard, access] = *as_guarded_load(source);
    const auto is_used = [&](const Axis* axis) { return axis != nullptr && uses(source, axis->index); };
    const auto is_irregular = [&](const Axis* axis) { return axis != nullptr && !access_stride(access, axis->index); };
    if (guard.op() != Op::Const || is_irregular(along) || is_irregular(across)) route.is_affine = false;
    if (!is_used(along)) continue;
    const int64_t bytes = bytes_of(source.type());
    const int64_t run_bytes = widest_run(source, *along, alignments) * bytes;
    route.run_bytes = std::min(route.run_bytes, run_bytes);
    // A vector is fetched only if it holds all that a run of the copy needs.
    const bool is_packed = run_bytes / bytes >= kGpuVectorBytes / bytes_of(value.type());
    route.held_bytes += is_packed ? bytes : std::max(bytes, kRegisterBytes);
  }
  const int64_t async_bytes = transposes ? bytes_of(value.type()) : route.run_bytes;
  if (route.only_moves && gpu.has_async_copies() && async_bytes >= kRegisterBytes) {
    route.held_bytes = 0;
    route.run_bytes = async_bytes;
  } else {
    route.held_bytes = std::max<int64_t>(route.held_bytes, 1);
  }
  return route;
}

int64_t TileDemand::threads() const {
  return computing_threads(tile) * std::max(teams, 1) + (unit() == MatrixUnit::Warpgroup ? kWarpgroupThreads : 0);
}

int64_t TileDemand::stage_bytes() const {
  int64_t bytes = 0;
  for (const OperandDemand& operand : operands) {
    bytes += operand_layout(tile, operand.outer, operand.inner, operand.element_bytes).stage_bytes;
  }
  return bytes;
}

int64_t TileDemand::total_registers() const {
  return tile.block.m * tile.block.n / computing_threads(tile) * ceil_div(total_bytes, kRegisterBytes);
}

int64_t TileDemand::register_shortfall(const GpuDescription& gpu, int blocks) const {
  if (unit() == MatrixUnit::Warpgroup) {
    const RoleRegisters budgets = role_budgets(*this, gpu);
    return std::max(total_registers() + kEpilogueRegisters - budgets.consumer,
                    copy_registers(*this, kWarpgroupThreads) + kSpareRegisters - budgets.producer);
  }
  return total_registers() + 2 * fragment_registers(*this) + copy_registers(*this, threads()) + kSpareRegisters -
         register_budget(gpu, static_cast<int>(threads()), blocks);
}

int TileDemand::resident_blocks(const GpuDescription& gpu) const {
  if (unit() == MatrixUnit::Warpgroup) return 1;
  int blocks = tw::resident_blocks(gpu, {.threads = static_cast<int>(threads()), .shared_bytes = shared_bytes()});
  while (blocks > 1 && register_shortfall(gpu, blocks) > 0) --blocks;
  return std::max(blocks, 1);
}

std::optional<Diagnostic> find_thread_excess(const GpuTile& tile, int64_t threads, const GpuDescription& gpu) {
  if (threads > gpu.max_threads) {
    return excess(fmt::format("a block of {} in shares of {} needs {} threads ({} warps), and {} allows {}",
                              to_string(tile.block), to_string(tile.warp), threads, threads / kWarpThreads,
                              gpu.architecture(), gpu.max_threads),
                  "give each warp a larger share, or take a smaller block");
  }
  return std::nullopt;
}

std::optional<Diagnostic> find_start_excess(const GpuTile& tile, int64_t threads, const GpuDescription& gpu) {
  const int64_t to_start = tile.instruction.m * tile.instruction.n / kWarpgroupThreads + kRegistersBesideAnInstruction;
  if (const int even = register_budget(gpu, static_cast<int>(threads));
      unit_of(tile.instruction) == MatrixUnit::Warpgroup && to_start > even) {
    return excess(
        fmt::format("an instruction of {} needs a thread to start with {} registers, and each of {} threads starts "
                    "with {} on {}",
                    to_string(tile.instruction), to_start, threads, even, gpu.architecture()),
        "take a narrower instruction, or fewer warpgroups");
  }
  return std::nullopt;
}

std::optional<Diagnostic> find_memory_excess(const GpuTile& tile, int64_t bytes, int64_t stage_bytes,
                                             const GpuDescription& gpu) {
  if (bytes > gpu.shared_bytes) {
    return excess(
        fmt::format("a block of {} needs {} bytes of shared memory, with {} stages of {} bytes, and {} allows {}",
                    to_string(tile.block), bytes, tile.stages, stage_bytes, gpu.architecture(), gpu.shared_bytes),
        "take fewer stages, or a smaller block");
  }
  return std::nullopt;
}

std::optional<Diagnostic> find_excess(const TileDemand& demand, const GpuDescription& gpu) {
  const GpuTile& tile = demand.tile;
  const bool has_roles = demand.unit() == MatrixUnit::Warpgroup;
  const int64_t threads = demand.threads();
  if (std::optional<Diagnostic> refusal = find_thread_excess(tile, threads, gpu)) return refusal;
  const int64_t block_totals = demand.total_registers() * computing_threads(tile);
  if (block_totals >= gpu.multiprocessor_registers) {
    return excess(fmt::format("the totals of a block of {} alone take {} registers, and a multiprocessor of {} has {}",
                              to_string(tile.block), block_totals, gpu.architecture(), gpu.multiprocessor_registers),
                  "take a block with fewer rows or columns");
  }
  const int64_t budget =
      has_roles ? role_budgets(demand, gpu).consumer : register_budget(gpu, static_cast<int>(threads));
  const int64_t least =
      demand.total_registers() + fragment_registers(demand) + kFewestSpareRegisters * (has_roles ? 2 : 1);
  if (least > budget) {
    return excess(
        fmt::format("with a share of {}, a thread needs at least {} registers, {} of them for its totals, and each "
                    "of {} threads can have {} on {}",
                    to_string(tile.warp), least, demand.total_registers(), threads, budget, gpu.architecture()),
        "take a smaller block, or a smaller share for each warp");
  }
  if (std::optional<Diagnostic> refusal = find_start_excess(tile, threads, gpu)) return refusal;
  return find_memory_excess(tile, demand.shared_bytes(), demand.stage_bytes(), gpu);
}

std::optional<RoleRegisters> hand_on_registers(int64_t consumers, int64_t producer, const GpuDescription& gpu) {
  constexpr int64_t kGranule = 8;
  constexpr int64_t kMostAfterGrowing = 240;
  const int64_t even = register_budget(gpu, static_cast<int>((consumers + 1) * kWarpgroupThreads));
  const int64_t consumer =
      std::min((even * (consumers + 1) - producer) / consumers / kGranule * kGranule, kMostAfterGrowing);
  if (consumer <= even) return std::nullopt;
  return RoleRegisters{.producer = static_cast<int>(producer), .consumer = static_cast<int>(consumer)};
}

std::optional<RoleRegisters> share_registers(const GpuTile& tile, int teams, bool threads_copy,
                                             const GpuDescription& gpu) {
  const int64_t consumers = computing_threads(tile) / kWarpgroupThreads * std::max(teams, 1);
  const int64_t even = register_budget(gpu, static_cast<int>((consumers + 1) * kWarpgroupThreads));
  if (tile.warp.m * tile.warp.n / kWarpgroupThreads + kEpilogueRegisters <= even) return std::nullopt;
  return hand_on_registers(consumers, threads_copy ? std::max<int64_t>(even - 64, 56) : 40, gpu);
}

}  // namespace tw
