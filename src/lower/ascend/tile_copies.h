#pragma once

#include "lower/ascend/tile_values.h"

namespace tw::ascend {

/// The largest gap or length of a copy, in blocks.
constexpr int64_t kMostBurstBlocks = 65535;

/// Brings a tile of a tensor into UB, and reads nothing where the guard fails.
Buffer load_tile(TileValues& values, const Expr& access, const Expr& guard);

/// Writes just the tile's elements of `target`. Where it cannot without touching others, it serialises the launch.
void store_tile(TileValues& values, const Buffer& tile, const Expr& target);

/// Lines of a tensor whose elements are neighbours.
struct Lines {
  Buffer tensor;
  Expr offset;
  int64_t stride = 0;
  Expr count;
  Expr length;
};

/// Copies lines to UB or L1 as panels: the first block of each of `pitch` lines, then the second of each, and so on. So
/// each 16 lines of a panel are a fractal.
void copy_panels(CoreBuilder& builder, const Lines& lines, const Buffer& panels, CoreMemory memory, int64_t pitch,
                 const Expr& first_line = index_constant(0));

Expr blocks_for(const Expr& elements, ScalarType type);

}  // namespace tw::ascend
