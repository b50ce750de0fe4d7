#pragma once

#include "lower/ascend/buffer_plan.h"

namespace tw::ascend {

/// What raises the flags that span turns before the launch's work, and what lowers them after it.
struct FlagEnds {
  LaneBlock first;
  LaneBlock last;
};

/// Puts flags and barriers around the pieces. It starts with a flag for each dependence between two pipes, merges those
/// that can be one, and drops each that a rehearsal shows to be needless.
FlagEnds synchronize(std::vector<Piece>& pieces, const BufferPlan& plan, bool orders_global_memory);

}  // namespace tw::ascend
