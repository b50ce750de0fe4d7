#include "tile/matrix_instruction.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "support/integer.h"
#include "target/gpu_plan.h"

namespace tw {
namespace {

struct WarpInstruction {
  FactorKind kind;
  MatrixShape shape;
  int first_capability;
};

constexpr auto kWarpInstructions = std::to_array<WarpInstruction>({
    {FactorKind::F16, {16, 8, 16}, 80},
    {FactorKind::F16, {16, 8, 8}, 75},
    {FactorKind::BF16, {16, 8, 16}, 80},
    {FactorKind::BF16, {16, 8, 8}, 80},
    {FactorKind::Tf32, {16, 8, 8}, 80},
    {FactorKind::Int8, {16, 8, 32}, 80},
    {FactorKind::Int8, {8, 8, 16}, 75},
});

constexpr int64_t kWarpgroupRows = 64;
constexpr int64_t kWarpgroupDepth = 16;
constexpr int64_t kWarpgroupColumnStep = 16;
constexpr int64_t kMostWarpgroupColumns = 256;

/// The swizzle of TMA and `wgmma` acts on addresses, and repeats after this many bytes.
constexpr int64_t kSwizzleRepeatBytes = 1024;

bool is_warpgroup_shape(const MatrixShape& shape) {
  return shape.m == kWarpgroupRows && shape.k == kWarpgroupDepth && shape.n % kWarpgroupColumnStep == 0 &&
         shape.n <= kMostWarpgroupColumns;
}

std::string list_instructions(FactorKind kind, const GpuDescription& gpu) {
  std::vector<std::string> names;
  if (has_warpgroup_instructions(kind, gpu)) names.emplace_back("64xNx16 (N a multiple of 16 up to 256)");
  for (const MatrixShape& shape : warp_instructions(kind, gpu)) names.push_back(to_string(shape));
  if (names.empty()) names.emplace_back("1x1x1");
  return fmt::format("{}", fmt::join(names, " or "));
}

std::string explain_lack(const MatrixShape& shape, FactorKind kind, const GpuDescription& gpu) {
  if (!gpu.has_warps()) return "; OpenCL C has no matrix instructions";
  if (shape == MatrixShape{8, 8, 4}) return "; that shape is sm_70's, and is slow on the chips after it";
  if (kind == FactorKind::Scalar) {
    return fmt::format("; matrix instructions multiply f16 (here {}), bf16, 8-bit integers, or f32 at precision tf32",
                       list_instructions(FactorKind::F16, gpu));
  }
  if (is_warpgroup_shape(shape) && !gpu.has_warpgroups()) return "; only sm_90a has `wgmma`";
  for (const WarpInstruction& known : kWarpInstructions) {
    if (known.kind == kind && known.shape == shape) return fmt::format("; it needs sm_{}", known.first_capability);
  }
  return "";
}

/// The totals of a thread are runs of up to 16 bytes, so that it reads operands and stores results in whole vectors.
Layout thread_accumulators(const MatrixShape& warp, int total_bytes) {
  const LaneGrid lanes = *arrange_lanes(warp);
  const int64_t rows = warp.m / lanes.rows;
  const int64_t columns = warp.n / lanes.columns;
  const int64_t longest_run = std::min(kGpuVectorBytes / total_bytes, 4);
  const int64_t row_run = std::gcd(rows, longest_run);
  const int64_t column_run = std::gcd(columns, longest_run);
  using enum HardwareAxis;
  return {{1, column_run, Register, 1},
          {1, lanes.columns, Thread, 1},
          {1, columns / column_run, Register, column_run},
          {0, row_run, Register, columns},
          {0, lanes.rows, Thread, lanes.columns},
          {0, rows / row_run, Register, columns * row_run}};
}

/// Tensor cores give each thread two neighbouring columns of every eighth row.
Layout fragment_accumulators(const MatrixShape& warp, const MatrixShape& instruction) {
  const int64_t warps = unit_of(instruction) == MatrixUnit::Warpgroup ? kWarpgroupThreads / kWarpThreads : 1;
  const int64_t halves = instruction.m / warps / 8;
  using enum HardwareAxis;
  return {{1, 2, Register, 1},
          {1, 4, Thread, 1},
          {1, warp.n / 8, Register, 2 * halves},
          {0, 8, Thread, 4},
          {0, halves, Register, 2},
          {0, warps, Thread, kWarpThreads},
          {0, warp.m / instruction.m, Register, 2 * halves * (warp.n / 8)}};
}

}  // namespace

std::string_view name_of(FactorKind kind) {
  constexpr auto kNames = std::to_array<std::string_view>({"these operands", "f16", "bf16", "tf32", "8-bit integers"});
  return kNames.at(static_cast<size_t>(kind));
}

MatrixUnit unit_of(const MatrixShape& instruction) {
  if (instruction == MatrixShape{}) return MatrixUnit::Thread;
  return instruction.m >= kWarpgroupRows ? MatrixUnit::Warpgroup : MatrixUnit::Warp;
}

std::vector<MatrixShape> warp_instructions(FactorKind kind, const GpuDescription& gpu) {
  std::vector<MatrixShape> shapes;
  for (const WarpInstruction& known : kWarpInstructions) {
    if (known.kind == kind && known.first_capability <= gpu.capability) shapes.push_back(known.shape);
  }
  return shapes;
}

bool has_warpgroup_instructions(FactorKind kind, const GpuDescription& gpu) {
  return gpu.has_warpgroups() && (kind == FactorKind::F16 || kind == FactorKind::BF16);
}

MatrixShape warpgroup_instruction(int64_t columns) {
  int64_t n = kMostWarpgroupColumns;
  while (n > kWarpgroupColumnStep && columns % n != 0) n -= kWarpgroupColumnStep;
  return {.m = kWarpgroupRows, .n = n, .k = kWarpgroupDepth};
}

std::optional<Diagnostic> find_lack(const MatrixShape& instruction, FactorKind kind, const GpuDescription& gpu) {
  if (unit_of(instruction) == MatrixUnit::Thread || std::ranges::count(warp_instructions(kind, gpu), instruction) > 0 ||
      (is_warpgroup_shape(instruction) && has_warpgroup_instructions(kind, gpu))) {
    return std::nullopt;
  }
  return Diagnostic{.code = Code::Unsupported,
                    .message = fmt::format("the instruction {} is not supported for {} on {}{}", to_string(instruction),
                                           name_of(kind), gpu.architecture(), explain_lack(instruction, kind, gpu)),
                    .hint = fmt::format("use {}", list_instructions(kind, gpu))};
}

int64_t computing_threads(const GpuTile& tile) {
  const int64_t unit = unit_of(tile.instruction) == MatrixUnit::Warpgroup ? kWarpgroupThreads : kWarpThreads;
  return (tile.block.m / tile.warp.m) * (tile.block.n / tile.warp.n) * unit;
}

std::optional<LaneGrid> arrange_lanes(const MatrixShape& warp) {
  std::optional<LaneGrid> best;
  const auto values_read = [&](const LaneGrid& grid) { return warp.m / grid.rows + warp.n / grid.columns; };
  for (int64_t rows = kWarpThreads; rows >= 1; rows /= 2) {
    const LaneGrid grid{.rows = rows, .columns = kWarpThreads / rows};
    if (warp.m % grid.rows != 0 || warp.n % grid.columns != 0) continue;
    if (!best || values_read(grid) < values_read(*best)) best = grid;
  }
  return best;
}

Layout accumulator_layout(const GpuTile& tile, int total_bytes) {
  Layout layout = unit_of(tile.instruction) == MatrixUnit::Thread ? thread_accumulators(tile.warp, total_bytes)
                                                                  : fragment_accumulators(tile.warp, tile.instruction);
  const int64_t unit = span_along(layout, HardwareAxis::Thread);
  const int64_t across = tile.block.n / tile.warp.n;
  layout.push_back({1, across, HardwareAxis::Thread, unit});
  layout.push_back({0, tile.block.m / tile.warp.m, HardwareAxis::Thread, unit * across});
  return layout;
}

int64_t extent_along(const MatrixShape& shape, MatrixAxis axis) {
  return std::array<int64_t, 4>{shape.m, shape.n, shape.k, 1}.at(static_cast<size_t>(axis));
}

OperandLayout operand_layout(const GpuTile& tile, MatrixAxis outer, MatrixAxis inner, int element_bytes) {
  const int64_t rows = extent_along(tile.block, outer);
  const int64_t columns = extent_along(tile.block, inner);
  const MatrixUnit unit = unit_of(tile.instruction);
  const int64_t vector = kGpuVectorBytes / element_bytes;
  OperandLayout result;
  if (unit == MatrixUnit::Thread || (inner != MatrixAxis::Depth && element_bytes != 2)) {
    // These are read by plain loads, whose threads a padded pitch puts in different banks.
    const int64_t padding = unit == MatrixUnit::Warp && element_bytes == 4 ? 2 * vector : vector;
    result.layout = pitched_layout(rows, columns, round_up(columns, vector) + padding);
  } else {
    // An instruction that runs across panels must start at the beginning of one.
    const bool spans_panels = unit == MatrixUnit::Warpgroup && inner != MatrixAxis::Depth;
    result.panel_bytes = widest_panel((spans_panels ? extent_along(tile.instruction, inner) : columns) * element_bytes);
    result.layout = swizzled_layout(rows, columns, element_bytes, result.panel_bytes);
  }
  result.stage_bytes = round_up(span_along(result.layout, HardwareAxis::Memory) * element_bytes,
                                unit == MatrixUnit::Warpgroup ? kSwizzleRepeatBytes : 128);
  return result;
}

int64_t block_shared_bytes(const GpuTile& tile, int teams, int64_t stage_bytes) {
  const int64_t stages = saturating_mul(stage_bytes, tile.stages);
  const int64_t warps = computing_threads(tile) / kWarpThreads * std::max(teams, 1);
  switch (unit_of(tile.instruction)) {
    case MatrixUnit::Thread: return stages;
    case MatrixUnit::Warp: return std::max(stages, warps * kExchangeBytes);
    default:
      return stages + kWarpgroupExchanges * warps * kExchangeBytes +
             (2 * tile.stages + std::max(teams, 1)) * kBarrierBytes;
  }
}

}  // namespace tw
