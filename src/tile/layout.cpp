#include "tile/layout.h"

#include <algorithm>
#include <numeric>

#include "expr/simplify.h"

namespace tw {
namespace {

/// All 32 banks of shared memory, side by side.
constexpr int64_t kBankRowBytes = 128;
constexpr int64_t kSwizzledUnitBytes = 16;

Expr digit_of(const Expr& number, int64_t weight, int64_t extent) {
  return simplify(floor_mod(floor_div(number, weight), extent));
}

}  // namespace

Expr memory_offset(const Layout& layout, const MatrixPoint& point) {
  std::array<int64_t, 2> weights = {1, 1};
  Expr offset = index_constant(0);
  for (const LayoutDigit& digit : layout) {
    Expr value = digit_of(point.at(digit.dimension), weights.at(digit.dimension), digit.extent);
    weights.at(digit.dimension) *= digit.extent;
    if (digit.swizzle_period != 0) {
      const Expr phase = digit_of(point.at(1 - digit.dimension), digit.swizzle_period, digit.extent);
      if (!is_integer_constant(phase, 0)) value = call(Op::Xor, {value, phase});
    }
    if (digit.axis == HardwareAxis::Memory) offset = offset + value * digit.stride;
  }
  return simplify(offset);
}

MatrixPoint point_at(const Layout& layout, const Expr& thread, const Expr& register_number) {
  std::array<int64_t, 2> weights = {1, 1};
  MatrixPoint point = {index_constant(0), index_constant(0)};
  for (const LayoutDigit& digit : layout) {
    const Expr value =
        digit_of(digit.axis == HardwareAxis::Thread ? thread : register_number, digit.stride, digit.extent);
    point.at(digit.dimension) = point.at(digit.dimension) + value * weights.at(digit.dimension);
    weights.at(digit.dimension) *= digit.extent;
  }
  return {simplify(point[0]), simplify(point[1])};
}

int64_t span_along(const Layout& layout, HardwareAxis axis) {
  int64_t span = 1;
  for (const LayoutDigit& digit : layout) {
    if (digit.axis == axis) span = std::max(span, digit.extent * digit.stride);
  }
  return span;
}

Layout pitched_layout(int64_t rows, int64_t columns, int64_t pitch) {
  return {{.dimension = 0, .extent = rows, .stride = pitch}, {.dimension = 1, .extent = columns}};
}

Layout swizzled_layout(int64_t rows, int64_t columns, int element_bytes, int64_t panel_bytes) {
  const int64_t unit = kSwizzledUnitBytes / element_bytes;
  const int64_t width = panel_bytes / element_bytes;
  return {{.dimension = 0, .extent = rows, .stride = width},
          {.dimension = 1, .extent = unit},
          {.dimension = 1, .extent = width / unit, .stride = unit, .swizzle_period = kBankRowBytes / panel_bytes},
          {.dimension = 1, .extent = columns / width, .stride = rows * width}};
}

int64_t widest_panel(int64_t row_bytes) { return std::gcd(row_bytes, kBankRowBytes); }

}  // namespace tw
