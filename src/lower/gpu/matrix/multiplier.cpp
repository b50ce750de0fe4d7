#include "lower/gpu/matrix/multiplier.h"

namespace tw {

MatrixPoint unit_corner(const MatrixLaunch& launch, const Accumulators& totals) {
  const int64_t unit = launch.unit() == MatrixUnit::Warpgroup ? kWarpgroupThreads : kWarpThreads;
  return point_at(totals.layout, floor_div(totals.thread, unit) * unit, index_constant(0));
}

std::vector<Expr> places(const Buffer& array, const Expr& first, int64_t count) {
  std::vector<Expr> result;
  result.reserve(static_cast<size_t>(count));
  for (int64_t i = 0; i < count; ++i) result.push_back(element(array, first + i));
  return result;
}

}  // namespace tw
