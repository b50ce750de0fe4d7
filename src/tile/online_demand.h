#pragma once

#include <optional>

#include "tile/tile_demand.h"

namespace tw {

/// The columns and the depth of each product in an online loop are padded to a multiple of this.
constexpr int64_t kFragmentColumns = 16;

/// The rows of a block that covers `rows` in shares of `share`. It has at least four warps, so that there are threads
/// enough to copy.
int64_t block_rows(int64_t rows, int64_t share, MatrixUnit unit);

/// What a block that runs an online loop on tensor cores asks of a multiprocessor. Each warp, or warpgroup, has whole
/// rows. The recipe chooses by it, and the lowering allocates by it.
struct OnlineDemand {
  GpuTile tile;                 // of the first product
  int64_t resident_bytes = 0;   // of the operands that are copied once
  int64_t stage_bytes = 0;      // of those that are copied in each turn
  int64_t score_columns = 0;    // of the totals of the products that start afresh in each turn
  int64_t weight_columns = 0;   // of the factors that are in registers
  int64_t carried_columns = 0;  // of the totals that last from turn to turn

  [[nodiscard]] MatrixUnit unit() const { return unit_of(tile.instruction); }
  [[nodiscard]] int64_t threads() const;
  [[nodiscard]] int64_t computing_warps() const { return computing_threads(tile) / kWarpThreads; }
  /// Where the memory through which the warps pass their results starts, and where the barriers do.
  [[nodiscard]] int64_t exchange_offset() const;
  [[nodiscard]] int64_t barrier_offset() const;
  /// Two for the resident operands, and two for each stage of the others, early and late.
  [[nodiscard]] int64_t barriers() const { return unit() == MatrixUnit::Warpgroup ? 2 + 4 * tile.stages : 0; }
  [[nodiscard]] int64_t shared_bytes() const;

  /// Those of a thread that hold the operands and totals of products at one time.
  [[nodiscard]] int64_t fragment_registers() const;
  /// Nothing if every thread can have all that it could use.
  [[nodiscard]] std::optional<RoleRegisters> role_registers(bool threads_copy, const GpuDescription& gpu) const;
  /// The most that a computing thread can have.
  [[nodiscard]] int64_t register_budget(bool threads_copy, const GpuDescription& gpu) const;
  /// At least 1.
  [[nodiscard]] int resident_blocks(const GpuDescription& gpu) const;
};

/// A `resources` refusal, if no block of this kind could be launched, or could hold its totals.
std::optional<Diagnostic> find_excess(const OnlineDemand& demand, const GpuDescription& gpu);

}  // namespace tw
