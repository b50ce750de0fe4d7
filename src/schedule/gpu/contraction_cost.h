#pragma once

#include "schedule/gpu/contraction_form.h"

namespace tw {

struct ContractionPlan {
  GpuTile tile;
  int teams = 0;           // as for `persist`
  int64_t part_depth = 0;  // of each part, if the depth is shared among blocks
};

TileDemand demand_of(const Contraction& contraction, const ContractionPlan& plan);

/// A rough time, in the chip's cycles, that serves only to rank the plans of one contraction.
double estimate_gpu_cycles(const Contraction& contraction, const ContractionPlan& plan, const GpuDescription& gpu);

}  // namespace tw
