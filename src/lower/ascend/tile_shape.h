#pragma once

#include <string>

#include "lower/ascend/core_builder.h"

namespace tw::ascend {

/// An instruction covers a whole tile of 32-bit elements up to this many.
constexpr int64_t kMostTileElements = int64_t{255} * 64;

/// An index and its extent. One that has a single value may stand for no axis at all.
struct Index {
  Var var;
  int64_t extent = 1;
};

Index make_index(std::string name, int64_t extent);

/// The part of an index's range that one tile covers.
struct Span {
  Var index;
  Expr origin;
  Expr count;
  int64_t divisor = 1;  // of every count
  bool is_whole = true;
  int64_t step = 0;  // from each origin to the next

  [[nodiscard]] int64_t most() const { return count->range.highest; }
  [[nodiscard]] int64_t fewest() const { return count->range.lowest; }
};

Span whole_span(const Index& index);

/// An index's range cut into tiles. A rest of fewer than `least` joins the tile before it, so that no core is left with
/// less than a block to store.
class Split {
 public:
  Split(Index index, int64_t size, int64_t least = 1);

  [[nodiscard]] int64_t tiles() const { return tiles_; }
  [[nodiscard]] int64_t size() const { return size_; }
  [[nodiscard]] int64_t last_size() const { return index_.extent - (tiles_ - 1) * size_; }
  [[nodiscard]] int64_t most() const { return std::max(size_, last_size()); }
  /// Names the origin and the count of one tile.
  Span at(CoreBuilder& builder, const Expr& tile) const;

 private:
  Index index_;
  int64_t size_;
  int64_t tiles_;
};

/// The size, a multiple of `granule`, that cuts an extent most evenly into as many tiles as `size` does.
int64_t even_size(int64_t extent, int64_t size, int64_t granule);

/// Rows lie `pitch` elements apart in UB. A line has one row, of an index that nothing uses.
struct TileShape {
  Span rows;
  Span columns;
  int64_t pitch = 0;

  [[nodiscard]] int64_t elements() const { return rows.most() * pitch; }
  /// `expr` at a row and a column of the tile.
  [[nodiscard]] Expr at(const Expr& expr, const Expr& row, const Expr& column) const;
};

/// A condition on indices, as the columns of each row in which it holds.
struct ColumnBounds {
  Expr row_condition;
  Expr begin;  // these two may be missing, and are values of the column's index
  Expr end;
  bool is_exact = true;  // if not, the condition may also fail within them
};

ColumnBounds bounds_of(const Expr& condition, const Var& column);

/// The same as positions in one row of a tile. The second is no more than the first if there are none.
std::pair<Expr, Expr> columns_within(const ColumnBounds& bounds, const TileShape& shape, const Expr& row);

}  // namespace tw::ascend
