#pragma once

#include <optional>

#include "schedule/gpu/recipes.h"
#include "schedule/recipes/common_axes.h"
#include "tile/tile_demand.h"

namespace tw {

/// A factor that a product in an online loop reads from global memory.
struct OnlineFactor {
  std::string operand;
  Expr value;
  Names axes;            // of the product that it uses, the most nearly contiguous last
  OperandDemand demand;  // if it is staged as 16 bits, in that order
};

struct OnlineContraction {
  std::string op;
  std::string row_axis;  // empty if there is one row
  std::string column_axis;
  std::string depth_axis;
  int64_t width = 1;                 // along the axis that is not the loop's
  std::optional<OnlineFactor> left;  // absent if that is the weights, and the loop runs along the depth
  OnlineFactor right;
};

/// A group that `online` can make one loop of, as a GPU's recipe sees it.
struct OnlineForm {
  Chain chain;             // with the axis of the rows last
  std::string top;         // the maximum and its axis, as `online` takes them
  int64_t keys = 1;        // points along that axis
  int64_t rows = 1;        // that share the right factors
  bool has_parts = false;  // an axis has several sets of such rows, which TMA would run into
  int64_t batches = 1;

  std::vector<OnlineContraction> products;
  std::optional<ScalarType> factor_type;  // set if tensor cores can take every product
  bool has_wide_weights = false;          // they could, if the weights might be rounded
  int64_t carried_points = 0;             // of the sums, for each row
  int64_t fetched_bytes = 0;              // of registers for each score, for what its maps read from global memory
};

/// Nothing if the scores take no reduction, and so cost little to keep, or if a block could not have whole rows.
std::optional<OnlineForm> describe_online(const TileProgram& program, const OnlineGroup& group,
                                          const GpuDescription& gpu, const Alignments& alignments);

/// Splits the group's operations into tiles of so many rows, and gives the parallel loops.
Names write_online_grid(Scheduler& scheduler, const OnlineForm& form, int64_t rows);
/// Writes the `online` step, and gives its loop.
std::string write_online_loop(Scheduler& scheduler, const OnlineForm& form, int64_t keys);
/// The operations in a loop, in order.
std::vector<const TileOp*> ops_in(const TileLoop& loop);

}  // namespace tw
