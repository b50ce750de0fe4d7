#pragma once

#include "schedule/gpu/contraction_cost.h"

namespace tw {

/// The plan that the model likes best, among those that agree with the request. If none of them fits, fails with the
/// reason and with a tile that does, keeping as much of the request as it can.
ContractionPlan plan_gpu_contraction(const Contraction& contraction, const GpuDescription& gpu,
                                     const TileRequest& request, int caution = 0);

/// What is poor about a tile that does fit, each time with a better one.
std::vector<std::string> advise_on_tile(const Contraction& contraction, const GpuTile& tile, const GpuDescription& gpu);

/// Nothing on a device that is too small for any.
std::optional<GpuTile> default_contraction_tile(const Contraction& contraction, const GpuDescription& gpu, int caution);

}  // namespace tw
