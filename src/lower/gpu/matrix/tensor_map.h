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
  int64_t row_bytes = 128;      // which is also the swizzle
  bool allows_windows = false;  // an im2col map does not give zeros past the end of either axis
};

/// Adds a tensor map to the kernel for an operation's operand: an aligned matrix, or the windows of a padded image.
std::optional<MappedMatrix> map_source(KernelBuilder& builder, const MatrixOp& copy, const BoxShape& box);
/// Likewise for its target.
std::optional<MappedMatrix> map_target(KernelBuilder& builder, const MatrixOp& op, const BoxShape& box);

}  // namespace tw
