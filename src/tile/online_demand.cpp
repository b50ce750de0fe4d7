#include "tile/online_demand.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/integer.h"
#include "target/occupancy.h"

namespace tw {
namespace {

/// For addresses, counters, the rows' statistics and the operands of `mma.sync`: what a loop takes at ease, and the
/// least that it can do with.
constexpr int64_t kSpareRegisters = 96;
constexpr int64_t kFewestSpareRegisters = 28;
constexpr int64_t kFewestWarps = 4;
/// Of each thread of the copying warpgroup: if TMA does all the work, and if not.
constexpr int kMappingRegisters = 32;
constexpr int kCopyingRegisters = 88;

}  // namespace

int64_t block_rows(int64_t rows, int64_t share, MatrixUnit unit) {
  return std::max(round_up(rows, share), unit == MatrixUnit::Warp ? kFewestWarps * share : 0);
}

int64_t OnlineDemand::threads() const {
  return computing_threads(tile) + (unit() == MatrixUnit::Warpgroup ? kWarpgroupThreads : 0);
}

int64_t OnlineDemand::exchange_offset() const {
  // A warpgroup stores one tile's results while the next tile's operands arrive.
  return unit() == MatrixUnit::Warpgroup ? resident_bytes + tile.stages * stage_bytes : 0;
}

int64_t OnlineDemand::barrier_offset() const {
  return exchange_offset() +
         computing_warps() * kExchangeBytes * (unit() == MatrixUnit::Warpgroup ? kWarpgroupExchanges : 1);
}

int64_t OnlineDemand::shared_bytes() const {
  return std::max(resident_bytes + tile.stages * stage_bytes, barrier_offset() + barriers() * kBarrierBytes);
}

int64_t OnlineDemand::fragment_registers() const {
  // A warpgroup works on one turn's scores while the last turn's weights are multiplied.
  const int64_t weights = unit() == MatrixUnit::Warpgroup ? weight_columns / 4 : 0;
  return tile.warp.m / tile.instruction.m * ((score_columns + carried_columns) / 2 + weights);
}

std::optional<RoleRegisters> OnlineDemand::role_registers(bool threads_copy, const GpuDescription& gpu) const {
  if (unit() != MatrixUnit::Warpgroup) return std::nullopt;
  return hand_on_registers(computing_threads(tile) / kWarpgroupThreads,
                           threads_copy ? kCopyingRegisters : kMappingRegisters, gpu);
}

int64_t OnlineDemand::register_budget(bool threads_copy, const GpuDescription& gpu) const {
  const std::optional<RoleRegisters> roles = role_registers(threads_copy, gpu);
  return roles ? roles->consumer : tw::register_budget(gpu, static_cast<int>(threads()));
}

int OnlineDemand::resident_blocks(const GpuDescription& gpu) const {
  if (unit() == MatrixUnit::Warpgroup) return 1;
  const auto registers = std::min<int64_t>(fragment_registers() + kSpareRegisters, kMostThreadRegisters);
  const BlockNeeds needs{
      .threads = static_cast<int>(threads()), .registers = static_cast<int>(registers), .shared_bytes = shared_bytes()};
  return std::max(tw::resident_blocks(gpu, needs), 1);
}

std::optional<Diagnostic> find_excess(const OnlineDemand& demand, const GpuDescription& gpu) {
  const GpuTile& tile = demand.tile;
  if (std::optional<Diagnostic> excess = find_thread_excess(tile, demand.threads(), gpu)) return excess;
  const int64_t least = demand.fragment_registers() + kFewestSpareRegisters;
  if (const int64_t budget = demand.register_budget(false, gpu); least > budget) {
    return Diagnostic{
        .code = Code::Resources,
        .message = fmt::format("with a share of {} rows and {} points a turn, a thread needs at least {} registers, {} "
                               "of them for its products, and each of {} threads can have {} on {}",
                               tile.warp.m, tile.block.n, least, demand.fragment_registers(), demand.threads(), budget,
                               gpu.architecture()),
        .hint = "take fewer points in a turn, or fewer rows for each warp"};
  }
  GpuTile widest = tile;
  if (demand.unit() == MatrixUnit::Warpgroup)
    widest.instruction.n = std::max(tile.instruction.n, warpgroup_instruction(demand.carried_columns).n);
  if (std::optional<Diagnostic> excess = find_start_excess(widest, demand.threads(), gpu)) return excess;
  return find_memory_excess(tile, demand.shared_bytes(), demand.stage_bytes, gpu);
}

}  // namespace tw
