#include "lower/segments.h"

#include <map>

#include "expr/open_size.h"
#include "expr/simplify.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr size_t kMostListedExtents = 4;
constexpr int64_t kMostOpenTileSizes = 8;

/// How many tiles there are of each size, largest first.
template <typename Count>
using Tiles = std::map<int64_t, Count, std::greater<>>;

Tiles<int64_t> tiles_for(int64_t extent, int64_t step, bool balanced) {
  const int64_t count = ceil_div(extent, step);
  Tiles<int64_t> tiles;
  if (balanced && count > 0) {
    tiles = {{extent / count + 1, extent % count}, {extent / count, count - extent % count}};
  } else {
    tiles = {{step, extent / step}, {extent % step, 1}};
  }
  std::erase_if(tiles, [](const auto& entry) { return entry.first == 0 || entry.second == 0; });
  return tiles;
}

Tiles<Expr> tiles_for_known_extents(const Axis& axis, int64_t step, bool balanced) {
  Tiles<Expr> turns;
  for (const int64_t extent : axis.extents) {
    for (const auto& [points, count] : tiles_for(extent, step, balanced)) turns[points] = Expr();
  }
  for (const int64_t extent : axis.extents) {
    Tiles<int64_t> counts = tiles_for(extent, step, balanced);
    for (auto& [points, choice] : turns) {
      const Expr count = index_constant(counts[points]);
      choice = choice ? select(equal(axis.extent, index_constant(extent)), count, choice) : count;
    }
  }
  return turns;
}

/// As above, in arithmetic that does not grow with the number of extents.
Tiles<Expr> tiles_for_many_extents(const Axis& axis, int64_t step) {
  Tiles<Expr> turns = {{step, floor_div(axis.extent, step)}};
  for (const int64_t extent : axis.extents) {
    if (const int64_t tail = extent % step; tail != 0) {
      const Expr has_it = equal(floor_mod(axis.extent, step), index_constant(tail));
      turns.emplace(tail, select(has_it, index_constant(1), index_constant(0)));
    }
  }
  return turns;
}

Tiles<Expr> tiles_for_any_extent(const Axis& axis, int64_t step) {
  Tiles<Expr> turns;
  Expr rest = axis.extent;
  for (const int64_t points : {step, int64_t{axis.lanes}, int64_t{1}}) {
    if (turns.emplace(points, floor_div(rest, points)).second) rest = floor_mod(rest, points);
  }
  return turns;
}

/// As `tiles_for` when it balances, for an extent that is known only as the kernel runs. Of `count` tiles, those of
/// `points` are as many as the extent is past `count` smaller ones, or short of `count` larger ones.
Tiles<Expr> balanced_tiles_for_open_extent(const Axis& axis, int64_t step) {
  const Expr count = floor_div(axis.extent + (step - 1), step);
  const int64_t shortest = std::max<int64_t>(axis.extent->range.lowest, 1);
  Tiles<Expr> turns;
  // Longer extents bring no tile of a new size.
  for (int64_t extent = shortest; extent <= std::min(axis.largest_extent(), shortest + step * step); ++extent) {
    for (const auto& [points, ignored] : tiles_for(extent, step, true)) {
      turns[points] =
          maximum(minimum(axis.extent - count * (points - 1), count * (points + 1) - axis.extent), index_constant(0));
    }
  }
  return turns;
}

/// Whole tiles, and then one that has as many vectors as the rest needs. A lone vector would have too few accumulators.
std::vector<Segment> segments_for_open_vectors(const Axis& axis, int64_t step) {
  const Expr whole = simplify(floor_div(axis.extent, step));
  const Expr vectors_left = floor_div(floor_mod(axis.extent, step) + (axis.lanes - 1), axis.lanes);
  std::vector<Segment> segments = {{.points = step, .start = index_constant(0), .turns = whole}};
  for (int64_t vectors = 1; vectors <= axis.unroll; ++vectors) {
    const Expr is_it = simplify(equal(vectors_left, index_constant(vectors)));
    segments.push_back({.points = vectors * axis.lanes,
                        .start = simplify(whole * step),
                        .turns = simplify(cast(ScalarType::I64, is_it)),
                        .is_masked = true});
  }
  return segments;
}

}  // namespace

std::vector<Segment> plan_segments(const Axis& axis, bool balanced, bool may_mask) {
  const int64_t step = int64_t{axis.lanes} * axis.unroll;
  if (may_mask && axis.extents.empty() && axis.lanes > 1) {
    if (balanced && axis.unroll <= kMostOpenTileSizes && has_open_size(axis.extent))
      return segments_for_open_vectors(axis, step);
    const Expr whole = simplify(floor_div(axis.extent, step));
    return {{.points = step, .start = index_constant(0), .turns = whole},
            {.points = axis.lanes,
             .start = simplify(whole * step),
             .turns = simplify(floor_div(floor_mod(axis.extent, step) + (axis.lanes - 1), axis.lanes)),
             .is_masked = true}};
  }
  const bool has_many_extents = axis.extents.size() > kMostListedExtents;
  balanced = balanced && axis.lanes == 1 && !has_many_extents;
  const bool balances_open_extent =
      balanced && step > 1 && step <= kMostOpenTileSizes && has_open_size(axis.extent) && axis.extents.empty();
  const Tiles<Expr> tiles = balances_open_extent   ? balanced_tiles_for_open_extent(axis, step)
                            : axis.extents.empty() ? tiles_for_any_extent(axis, step)
                            : has_many_extents     ? tiles_for_many_extents(axis, step)
                                                   : tiles_for_known_extents(axis, step, balanced);
  std::vector<Segment> segments;
  Expr start = index_constant(0);
  // Tails of different extents never run together, so each starts right after the whole tiles.
  const bool tails_exclude_each_other = !axis.extents.empty() && !balanced;
  for (const auto& [points, turns] : tiles) {
    segments.push_back({.points = points, .start = start, .turns = simplify(turns)});
    if (points == step || !tails_exclude_each_other) start = simplify(start + segments.back().turns * points);
  }
  return segments;
}

}  // namespace tw
