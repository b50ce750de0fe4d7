#pragma once

#include "lower/ascend/tile_values.h"

namespace tw::ascend {

/// The running totals of a reduction of `f32`s or `i32`s: one for each place of a tile, or a repeat's worth for each
/// row.
class Totals {
 public:
  /// For `turns` tiles of that shape, whose columns are reduced too if `is_along_rows`.
  Totals(CoreBuilder& builder, ReduceKind kind, ScalarType type, int64_t rows, int64_t pitch, int64_t turns,
         bool is_along_rows);

  void add(const Buffer& terms, const TileShape& shape, const Expr& turn);
  /// A tile, or along rows a line.
  Buffer finish(const Span& rows);

 private:
  void add_rows(const Buffer& terms, const TileShape& shape);
  void combine(const Buffer& into, const Buffer& terms, int64_t terms_offset, int64_t elements);
  Buffer fold_lanes(const Span& rows);

  CoreBuilder& builder_;
  Expr identity_;
  const char* instruction_;
  bool is_along_rows_;
  int64_t elements_;
  int64_t turns_in_a_block_;
  Buffer partial_;
  Buffer blocks_;  // of a long sum of floats: what the partial sums are added to now and then
};

}  // namespace tw::ascend
