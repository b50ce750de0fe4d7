#include "lower/gpu/matrix/multiplier.h"

namespace tw {

std::vector<Expr> Factor::registers(const GpuTile& tile, const Expr& row, const Expr& step) const {
  // A thread has a quarter of the columns of two rows, in pairs.
  const int64_t count = tile.instruction.k / 4;
  return places(pairs, row * (tile.warp.k / 4) + step * count, count);
}

MatrixPoint unit_corner(const GpuTile& tile, const Accumulators& totals) {
  const int64_t unit = unit_of(tile.instruction) == MatrixUnit::Warpgroup ? kWarpgroupThreads : kWarpThreads;
  return point_at(totals.layout, floor_div(totals.thread, unit) * unit, index_constant(0));
}

std::vector<Expr> places(const Buffer& array, const Expr& first, int64_t count) {
  std::vector<Expr> result;
  result.reserve(static_cast<size_t>(count));
  for (int64_t i = 0; i < count; ++i) result.push_back(element(array, first + i));
  return result;
}

}  // namespace tw
