#pragma once

#include <optional>

#include "schedule/recipes/shaping.h"

namespace tw {

/// How to run a contraction as outer products, with its lanes along one axis.
///
/// The operands that use that axis are read in vectors, and the others are broadcast. Row axes are those that only the
/// broadcast operands use, column axes those that only the vector operands use, and batch axes those that both do.
struct ContractionPlan {
  Names batch;
  Names rows;
  Names columns;  // the last has the lanes
  Names depth;    // the reduced axes, outermost first

  int64_t lanes = 1;
  int64_t tile_rows = 1;  // the register tile
  int64_t tile_vectors = 1;

  std::string sliding_tap;  // if a tile's rows are one run of a window, the axis along which they share their loads

  bool packs_columns = false;     // else the vector operands are read in place
  bool packs_by_panel = false;    // one at a time, which stays in the first cache while all the rows go by
  bool finds_panels = false;      // in place, where they already lie as packing would lay them
  bool streams_columns = false;   // in place, a few rows at a time, because they are large and hardly reused
  bool fetches_ahead = false;     // the next block to pack, because there are too few rows to make up for waiting
  bool fetches_down = false;      // along the depth, because the columns are too few to look ahead along them
  bool fetches_in_place = false;  // from the second cache, for so few rows that the loads are the limit
  bool stages_rows = false;
  bool stages_strips = false;  // of rows that lie side by side, in the order in which they lie
  bool detaches_finish = false;

  Names depth_to_block;  // `depth` in the order in which it is cut
  Blocking depth_block;
  Blocking batch_block;  // these three make a task
  Blocking row_block;
  Blocking column_block;
  int64_t rows_at_once = 1;  // that are staged, or finished, together
  int64_t depth_parts = 1;   // summed apart, by different threads
  bool is_parallel = false;

  double cycles = 0;  // an estimate, on one core
};

/// Nothing, unless some other parallel axis reuses the operands that run along `across`.
std::optional<ContractionPlan> plan_contraction(const TileOp& op, const Axis& across, const CpuDescription& cpu,
                                                int threads, const Leeway& leeway);

/// The width of the register tile for a large product. A factor that is stored as `[j // width, k, j % width]` is not
/// packed again.
int64_t packed_panel_columns(ScalarType type, const CpuDescription& cpu);

/// The estimate for running it as dot products along `along` instead; nothing if no large operand lies that way.
std::optional<double> estimate_dot_products(const TileOp& op, const Axis& along, const CpuDescription& cpu,
                                            int threads);

}  // namespace tw
