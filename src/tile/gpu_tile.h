#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tile/tile_ir.h"

namespace tw {

constexpr int kMostStages = 64;

/// How a GPU divides a contraction: what a block computes in one turn, a warp's share of it, and one instruction's.
struct GpuTile {
  MatrixShape block;
  MatrixShape warp;  // a warpgroup's, where the instruction is one for warpgroups
  MatrixShape instruction;
  int stages = 1;
  bool operator==(const GpuTile&) const = default;
};

/// What `--tile` asks for. The recipes choose the rest.
struct TileRequest {
  std::optional<MatrixShape> block;
  std::optional<MatrixShape> warp;
  std::optional<MatrixShape> instruction;
  std::optional<int> stages;
  std::vector<int64_t> threads;  // along the innermost parallel axes of each operation, innermost first; at most three

  [[nodiscard]] bool shapes_contractions() const { return block || warp || instruction || stages; }
};

/// Fails with `schedule`.
TileRequest parse_tile_request(std::string_view text);
/// `16x8x8`.
std::optional<MatrixShape> parse_matrix_shape(std::string_view text);

std::string to_string(const MatrixShape& shape);
/// As `--tile` takes it.
std::string to_string(const GpuTile& tile);

}  // namespace tw
