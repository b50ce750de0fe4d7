#pragma once

#include <optional>
#include <string>
#include <vector>

#include "target/target.h"
#include "tile/gpu_tile.h"
#include "tile/layout.h"

namespace tw {

constexpr int kWarpgroupThreads = 4 * kWarpThreads;

/// What a GPU's matrix instructions multiply. Any other contraction is `Scalar`: a term at a time, in each thread.
enum class FactorKind : uint8_t { Scalar, F16, BF16, Tf32, Int8 };

/// Who executes one instruction together: a thread, a warp (`mma.sync`) or four warps (`wgmma`).
enum class MatrixUnit : uint8_t { Thread, Warp, Warpgroup };

std::string_view name_of(FactorKind kind);
MatrixUnit unit_of(const MatrixShape& instruction);

/// The `mma.sync` shapes that the chip has for these factors, fastest first.
std::vector<MatrixShape> warp_instructions(FactorKind kind, const GpuDescription& gpu);
bool has_warpgroup_instructions(FactorKind kind, const GpuDescription& gpu);
/// The `wgmma` shape that covers the most of this many columns, a multiple of 16, at a time.
MatrixShape warpgroup_instruction(int64_t columns);
/// Why the chip cannot run this instruction on these factors, and what it has instead; nothing if it can.
std::optional<Diagnostic> find_lack(const MatrixShape& instruction, FactorKind kind, const GpuDescription& gpu);

/// The threads that compute one block tile. For warpgroups there is one more of them, which copies.
int64_t computing_threads(const GpuTile& tile);

/// How the 32 threads of a warp divide a tile when each computes on its own.
struct LaneGrid {
  int64_t rows = 1;
  int64_t columns = 1;
};
/// Nothing if the tile cannot be divided evenly.
std::optional<LaneGrid> arrange_lanes(const MatrixShape& warp);

/// Which thread and register hold each total of a block tile.
Layout accumulator_layout(const GpuTile& tile, int total_bytes);

/// Which of a contraction's axes a dimension of a staged operand runs along.
enum class MatrixAxis : uint8_t { Rows, Columns, Depth, None };

int64_t extent_along(const MatrixShape& shape, MatrixAxis axis);

/// One stage of an operand in shared memory, laid out so that the instruction reads it without bank conflicts.
struct OperandLayout {
  Layout layout;
  int64_t panel_bytes = 0;  // 0 unless it is swizzled
  int64_t stage_bytes = 0;
};
OperandLayout operand_layout(const GpuTile& tile, MatrixAxis outer, MatrixAxis inner, int element_bytes);

/// Each warp passes its results through this much shared memory, to store them in whole rows.
constexpr int64_t kExchangeBytes = 2048;
/// A warpgroup's warp has this many of those, so that it fills one while TMA empties the other.
constexpr int64_t kWarpgroupExchanges = 2;
/// Of an mbarrier.
constexpr int64_t kBarrierBytes = 8;
/// All the shared memory of a block, given the bytes of one stage of all its operands.
int64_t block_shared_bytes(const GpuTile& tile, int teams, int64_t stage_bytes);

}  // namespace tw
