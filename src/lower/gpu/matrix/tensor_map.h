#pragma once

#include <optional>
#include <vector>

#include "lower/gpu/matrix/matrix_launch.h"
#include "lower/gpu/matrix/ptx.h"

namespace tw {

/// A matrix in global memory that TMA can move a box at a time.
struct MappedMatrix {
  ptx::BoxPosition corner;  // of the block's tile

  /// The box that starts at a point of the tile. With an im2col map, the point must be in the first row.
  [[nodiscard]] ptx::BoxPosition box_at(const MatrixPoint& point) const;
};

struct BoxShape {
  std::array<int64_t, 2> tile;  // the padded extents of the operation
  int64_t rows = 1;
  int64_t row_bytes = 128;  // which is also the swizzle
};

struct MappedOperand {
  const StagedOperand* operand = nullptr;
  MappedMatrix matrix;
};

/// Adds a tensor map to the kernel for an operand's source: an aligned matrix, or the windows of a padded image. A map
/// of windows does not give zeros past the end of either axis.
std::optional<MappedOperand> map_operand(KernelBuilder& builder, const StagedOperand& operand, bool allows_windows);
/// Likewise for an operation's target.
std::optional<MappedMatrix> map_target(KernelBuilder& builder, const MatrixOp& op, const BoxShape& box);

/// Arrives at `barrier`, and has TMA fill a stage of each operand and count its bytes there. `bindings` give the turn.
void load_boxes(KernelBuilder& builder, const std::vector<MappedOperand>& operands, const Expr& stage,
                const ExprMap<Expr>& bindings, const Expr& barrier);

}  // namespace tw
