#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "expr/expr.h"

namespace tw {

enum class HardwareAxis : uint8_t { Thread, Register, Memory };

/// One digit of a matrix's row or column number, and the hardware axis along which it moves.
struct LayoutDigit {
  size_t dimension = 0;
  int64_t extent = 1;
  HardwareAxis axis = HardwareAxis::Memory;
  int64_t stride = 1;
  /// If not 0, the digit is XORed with the other dimension's number over this, which spreads rows over the banks.
  int64_t swizzle_period = 0;
};

/// Where each element of a matrix is. The digits of one dimension stand least significant first.
using Layout = std::vector<LayoutDigit>;
using MatrixPoint = std::array<Expr, 2>;

/// How far along the Memory axis an element is.
Expr memory_offset(const Layout& layout, const MatrixPoint& point);
/// The element that one register of one thread holds.
MatrixPoint point_at(const Layout& layout, const Expr& thread, const Expr& register_number);
/// The length of the stretch of an axis that the matrix takes.
int64_t span_along(const Layout& layout, HardwareAxis axis);

/// Rows one after another, `pitch` elements apart.
Layout pitched_layout(int64_t rows, int64_t columns, int64_t pitch);
/// Panels side by side, each `panel_bytes` wide (16 to 128) and swizzled as TMA and `wgmma` do for that width.
Layout swizzled_layout(int64_t rows, int64_t columns, int element_bytes, int64_t panel_bytes);
/// The widest panel that divides rows of this many bytes, a multiple of 16.
int64_t widest_panel(int64_t row_bytes);

}  // namespace tw
