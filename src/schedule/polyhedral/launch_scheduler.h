#pragma once

#include "schedule/polyhedral/generator.h"
#include "schedule/polyhedral/options.h"

namespace tw::polyhedral {

/// As `schedule_nest`, for a device that needs thousands of independent points at a time more than it needs locality.
/// Components are distributed. A cycle gets its independent loops outermost if they are all the parallelism that it
/// has, and otherwise one loop whose turns are as wide as they can be.
TileBlock schedule_launches(const Nest& nest, const std::map<Buffer, size_t>& local_depths, const Options& options,
                            const AffineTranslator& translator, Generator& generator);

}  // namespace tw::polyhedral
