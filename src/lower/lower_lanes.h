#pragma once

#include "lower/lane_builder.h"
#include "schedule/analysis/lane_plan.h"
#include "target/target.h"

namespace tw {

/// Emits a loop with lanes, around operations without axes: whole vectors of turns, then the turns that are left over,
/// each by `emit_turn`. `begin` and `end` are its bounds, already emitted.
void lower_lanes(const TileLoop& loop, const LanePlan& plan, const Expr& begin, const Expr& end,
                 const CpuDescription& cpu, LaneBuilder& builder, const LaneBuilder::Body& emit_turn);

}  // namespace tw
