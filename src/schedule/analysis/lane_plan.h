#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "schedule/analysis/loop_totals.h"

namespace tw {

/// How the turns of a loop run in step, one in each lane: its `var`s are registers, and its branches masks.
struct LanePlan {
  std::vector<LoopTotal> totals;
  std::unordered_set<Buffer> varying;  // the `var`s in it that may differ between lanes
};

/// Nothing if the turns depend on each other, if one has an array of its own, or if the bounds of a loop or a reduction
/// inside differ between them.
std::optional<LanePlan> plan_lanes(const TileStatement& statement);

/// Whether a value in the loop may differ between lanes.
bool varies(const Expr& expr, const TileLoop& loop, const LanePlan& plan);

}  // namespace tw
