#pragma once

#include <optional>
#include <vector>

#include "tile/alignment.h"
#include "tile/matrix_instruction.h"

namespace tw {

/// Of a box that TMA moves.
constexpr int64_t kLongestBoxSide = 256;

/// How an operand can travel from global to shared memory.
struct OperandRoute {
  bool only_moves = false;  // it is one load, perhaps guarded
  bool is_affine = false;   // with constant strides and no guard
  int64_t run_bytes = 1;    // of the shortest aligned run in which one of its tensors is read
  int64_t held_bytes = 0;   // of registers for each element on its way; 0 if `cp.async` or TMA can copy it
};

/// For a copy that reads along `along`, and writes along it too unless it `transposes`. `across` is its other axis.
OperandRoute route_of(const Expr& value, const Axis* along, const Axis* across, bool transposes,
                      const Alignments& alignments, const GpuDescription& gpu);

struct OperandDemand {
  MatrixAxis outer = MatrixAxis::None;
  MatrixAxis inner = MatrixAxis::None;
  int element_bytes = 4;
  OperandRoute route;
};

/// What a contraction's block asks of a multiprocessor. The recipes choose by it, and the lowering allocates by it.
struct TileDemand {
  GpuTile tile;
  int teams = 0;
  int total_bytes = 4;
  std::vector<OperandDemand> operands;

  [[nodiscard]] MatrixUnit unit() const { return unit_of(tile.instruction); }
  [[nodiscard]] int64_t threads() const;
  [[nodiscard]] int64_t stage_bytes() const;
  [[nodiscard]] int64_t shared_bytes() const { return block_shared_bytes(tile, teams, stage_bytes()); }
  [[nodiscard]] int64_t total_registers() const;
  /// An estimate of the registers by which a thread would be short, in `blocks` resident blocks; negative if it has
  /// some to spare. Only the device's compiler knows for sure.
  [[nodiscard]] int64_t register_shortfall(const GpuDescription& gpu, int blocks = 1) const;
  /// At least 1.
  [[nodiscard]] int resident_blocks(const GpuDescription& gpu) const;
};

/// A `resources` refusal, if no block of this kind could be launched, or could hold its totals.
std::optional<Diagnostic> find_excess(const TileDemand& demand, const GpuDescription& gpu);
/// Three of its reasons: the threads, the registers that they must start with for a `wgmma`, and the shared memory.
std::optional<Diagnostic> find_thread_excess(const GpuTile& tile, int64_t threads, const GpuDescription& gpu);
std::optional<Diagnostic> find_start_excess(const GpuTile& tile, int64_t threads, const GpuDescription& gpu);
std::optional<Diagnostic> find_memory_excess(const GpuTile& tile, int64_t bytes, int64_t stage_bytes,
                                             const GpuDescription& gpu);

struct RoleRegisters {
  int producer = 0;
  int consumer = 0;
};
/// What this many multiplying warpgroups can have if the copying one keeps `producer`; nothing if they gain none.
std::optional<RoleRegisters> hand_on_registers(int64_t consumers, int64_t producer, const GpuDescription& gpu);
/// The registers of each thread after the copying warpgroup has handed some on; nothing if there is no need to.
std::optional<RoleRegisters> share_registers(const GpuTile& tile, int teams, bool threads_copy,
                                             const GpuDescription& gpu);

}  // namespace tw
