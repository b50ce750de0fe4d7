#pragma once

#include <span>

#include "expr/open_size.h"
#include "tile/tile_ir.h"

// What can be said of an axis whose extent may depend on open sizes. Without any, these follow from `Axis::extents`.

namespace tw {

/// A part of an open axis may have a buffer of this length, however short it usually is.
constexpr int64_t kLongestSpareSpan = 1 << 16;

/// For estimates. It is `largest_extent`, unless an open size may be far larger than usual.
int64_t usual_extent(const Axis& axis);

/// Whether its extent is one value, 1 or more, through a call.
bool is_steady(const Axis& axis);

/// Whether a buffer can span it: it is never empty, and `capacity_of` is near its extent.
bool is_sized(const Axis& axis);

/// The length of a buffer that spans it: a constant, unless that would be far more than is usually needed.
Expr capacity_of(const Axis& axis);

/// The extent of a part of an open axis, of at most `size` points, when `rest` are left. A part is never empty, and
/// its range then says so.
Expr open_part(const Expr& rest, int64_t size);

/// An axis for the at most `size` points of a steady one that start at `origin`, which is a multiple of `size`.
Axis part_of(const Axis& whole, const Expr& origin, int64_t size);

/// As `is_always_in_range`, for an access that is made only at the points of `axes`.
bool is_in_range_over(const Expr& access, std::span<const Axis> axes);

/// The highest value of an index expression at the points of `axes`, with none of their indices; nothing if unknown.
Expr highest_over(const Expr& expr, std::span<const Axis> axes);

bool has_open_sizes(const TileProgram& program);

}  // namespace tw
