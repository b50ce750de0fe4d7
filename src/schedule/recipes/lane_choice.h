#pragma once

#include <string>
#include <utility>
#include <vector>

#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// Which loops in a statement should have lanes, and how many. The operations outside those keep their own axes.
struct LaneChoice {
  double cycles = 0;  // a rough time for the statement on one core
  std::vector<std::pair<std::string, int64_t>> loops;
};

LaneChoice choose_lanes(const TileStatement& statement, const CpuDescription& cpu);

/// At most how many turns a loop has, or a guess where data decides.
double usual_turns(const Expr& begin, const Expr& end);

}  // namespace tw
