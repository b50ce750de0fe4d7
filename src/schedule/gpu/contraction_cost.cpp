#include "schedule/gpu/contraction_cost.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "support/integer.h"

#include "tile/access.h"

namespace tw {
namespace {

// What one multiprocessor does in a cycle, and how many cycles things take. These are round figures for data-centre
// chips.
constexpr double kIssuedThreadInstructions = 128;
constexpr double kSharedBytes = 128;
constexpr double kSecondCacheBytes = 48;  // from sm_90, and half of that before
constexpr double kMemoryBytes = 16;
constexpr double kMemoryLatency = 800;
constexpr double kBarrierCycles = 60;
constexpr double kLaunchCycles = 4000;
constexpr double kCacheLine = 128;
/// The warps that copy for warpgroups have a scheduler each, and wait on their own results.
constexpr double kLoneWarpSlowdown = 3;
constexpr double kOverlapPower = 4;

double real(int64_t value) { return static_cast<double>(value); }

/// Terms in a cycle.
double term_rate(const Contraction& contraction, MatrixUnit unit, const GpuDescription& gpu) {
  const bool is_for_servers = gpu.capability % 10 == 0 && gpu.capability < 120;
  if (unit == MatrixUnit::Thread) {
    double lanes = gpu.capability >= 86 && is_float(contraction.total_type) ? 128 : 64;
    if (contraction.total_type == ScalarType::F64) lanes = is_for_servers ? lanes / 2 : 2;
    return lanes / real(contraction.term_cost);
  }
  if (unit == MatrixUnit::Warpgroup) return 2048;
  const double halves = is_for_servers ? (gpu.capability >= 90 ? 1400 : 1024) : 512;
  return halves * 2 / contraction.operands.front().demand.element_bytes;
}

class Estimate {
 public:
  Estimate(const Contraction& contraction, const ContractionPlan& plan, const GpuDescription& gpu)
      : contraction_(contraction),
        plan_(plan),
        gpu_(gpu),
        demand_(demand_of(contraction, plan)),
        block_(plan.tile.block) {
    const MatrixShape& size = contraction.size;
    const int64_t depth = plan.part_depth > 0 ? plan.part_depth : size.k;
    parts_ = real(ceil_div(size.k, depth));
    turns_ = real(ceil_div(depth, block_.k));
    const double tiles =
        real(contraction.batches) * real(ceil_div(size.m, block_.m)) * real(ceil_div(size.n, block_.n)) * parts_;
    rounds_ = std::ceil(tiles / gpu.multiprocessors);
    resident_ = std::min<double>(demand_.resident_blocks(gpu), rounds_);
  }

  [[nodiscard]] double total() const {
    const double main_loop = turns_ * turn();
    double busy = rounds_ * (main_loop + epilogue());
    if (plan_.teams > 1) busy = rounds_ * std::max(main_loop, epilogue()) + std::min(main_loop, epilogue());
    // Warps with roles load the next tile while they finish this one.
    busy += kMemoryLatency * (demand_.unit() == MatrixUnit::Warpgroup ? 1 : std::ceil(rounds_ / resident_) / resident_);

    const double results = real(contraction_.batches) * real(contraction_.size.m) * real(contraction_.size.n);
    double bytes = results * contraction_.result_bytes;
    for (const ContractionOperand& operand : contraction_.operands) bytes += real(operand.source_bytes);
    const double memory = bytes / (kMemoryBytes * gpu_.multiprocessors);
    const double combining =
        kLaunchCycles + results * parts_ * 2 * demand_.total_bytes / (kMemoryBytes * gpu_.multiprocessors);
    return overlapped({busy, memory}) + (parts_ > 1 ? combining : 0);
  }

 private:
  /// The longest of activities that run side by side decides, but those near it get in its way.
  static double overlapped(std::initializer_list<double> times) {
    double sum = 0;
    for (const double time : times) sum += std::pow(time, kOverlapPower);
    return std::pow(sum, 1 / kOverlapPower);
  }

  static double elements_of(const OperandDemand& operand, const MatrixShape& shape) {
    return real(extent_along(shape, operand.outer)) * real(extent_along(shape, operand.inner));
  }

  /// The cycles of a multiprocessor that one turn of one block takes.
  [[nodiscard]] double turn() const {
    const double terms = real(block_.m) * real(block_.n) * real(block_.k);
    const double warps = real(computing_threads(plan_.tile)) / kWarpThreads * resident_;
    double arithmetic = terms / term_rate(contraction_, demand_.unit(), gpu_);
    double copying = copy_instructions() / kIssuedThreadInstructions;
    if (demand_.unit() != MatrixUnit::Warpgroup) {
      // Four warps keep the four schedulers supplied, if they are of one block, and it takes eight to hide their
      // stalls.
      const bool is_thin = warps < 8 || computing_threads(plan_.tile) < kWarpgroupThreads;
      const double stalls = std::max(4 / warps, 1.0) * (is_thin ? 1.08 : 1);
      arithmetic = (arithmetic + copying) * stalls + kBarrierCycles / resident_;
      copying = 0;
    }
    const bool is_held = std::ranges::any_of(demand_.operands,
                                             [](const OperandDemand& operand) { return operand.route.held_bytes > 0; });
    // A warpgroup keeps a stage until the products of the next one have started.
    const double busy_stages = demand_.unit() == MatrixUnit::Warpgroup ? 2 : 1;
    const double in_flight = is_held ? 1 : std::max(plan_.tile.stages - busy_stages, 0.5);
    const double latency = kMemoryLatency / in_flight / resident_ + copying * kLoneWarpSlowdown;
    return overlapped({arithmetic, shared_bytes() / kSharedBytes,
                       fetched_bytes() / (gpu_.capability >= 90 ? kSecondCacheBytes : kSecondCacheBytes / 2), latency});
  }

  [[nodiscard]] double copy_instructions() const {
    double instructions = 0;
    for (const ContractionOperand& operand : contraction_.operands) {
      const OperandRoute& route = operand.demand.route;
      const double runs_per_element = real(operand.demand.element_bytes) / real(route.run_bytes);
      double each = runs_per_element * (route.is_affine ? 2 : 8);
      if (route.held_bytes > 0)
        each += runs_per_element + (route.only_moves ? 0 : 2 + real(arithmetic_cost(operand.value)));
      instructions += elements_of(operand.demand, block_) * each;
    }
    return instructions;
  }

  [[nodiscard]] double shared_bytes() const {
    const GpuTile& tile = plan_.tile;
    const MatrixShape& reader = demand_.unit() == MatrixUnit::Warpgroup ? tile.instruction : tile.warp;
    const double readers = real(block_.m / reader.m) * real(block_.n / reader.n);
    double bytes = 0;
    for (const OperandDemand& operand : demand_.operands) {
      double read = elements_of(operand, {reader.m, reader.n, block_.k}) * operand.element_bytes;
      // Threads on their own each get a copy of what they read, which costs about half as much as separate values.
      if (demand_.unit() == MatrixUnit::Thread) read *= 4;
      if (demand_.unit() == MatrixUnit::Warp && operand.element_bytes == 1 && operand.inner != MatrixAxis::Depth)
        read *= 4;
      bytes += readers * read;
    }
    return bytes;
  }

  [[nodiscard]] double fetched_bytes() const {
    const MatrixShape& size = contraction_.size;
    const MatrixShape filled = {std::min(block_.m, size.m), std::min(block_.n, size.n), std::min(block_.k, size.k)};
    double bytes = 0;
    for (const ContractionOperand& operand : contraction_.operands) {
      const double row_bytes = real(extent_along(block_, operand.contiguous) * operand.demand.element_bytes);
      const double waste = 1 + std::max(kCacheLine - row_bytes, 0.0) / (2 * kCacheLine);
      bytes += elements_of(operand.demand, filled) * operand.demand.element_bytes * waste;
    }
    return bytes;
  }

  [[nodiscard]] double epilogue() const {
    const double cost = parts_ > 1 ? 0 : real(contraction_.finish_cost);
    const double bytes = parts_ > 1 ? demand_.total_bytes : contraction_.result_bytes;
    // With one warp for each scheduler, nothing fills its stalls.
    const double stalls = real(computing_threads(plan_.tile)) * resident_ <= kWarpgroupThreads ? 1.5 : 1;
    return real(block_.m * block_.n) * ((cost + 2) * stalls / kIssuedThreadInstructions + bytes / kSharedBytes);
  }

  const Contraction& contraction_;
  const ContractionPlan& plan_;
  const GpuDescription& gpu_;
  TileDemand demand_;
  MatrixShape block_;
  double parts_ = 1;
  double turns_ = 1;
  double rounds_ = 1;    // tiles of the busiest multiprocessor
  double resident_ = 1;  // of those at once
};

}  // namespace

TileDemand demand_of(const Contraction& contraction, const ContractionPlan& plan) {
  TileDemand demand{.tile = plan.tile, .teams = plan.teams, .total_bytes = bytes_of(contraction.total_type)};
  demand.operands.reserve(contraction.operands.size());
  for (const ContractionOperand& operand : contraction.operands) demand.operands.push_back(operand.demand);
  return demand;
}

double estimate_gpu_cycles(const Contraction& contraction, const ContractionPlan& plan, const GpuDescription& gpu) {
  return Estimate(contraction, plan, gpu).total();
}

}  // namespace tw
