#pragma once

#include <string_view>
#include <vector>

#include "target/target.h"

namespace tw {

/// The threads of a block that has `counts` of them along its axes, innermost first. If the chip allows fewer, it fails
/// with `resources` and a tile that fits. `what` starts the message.
int checked_block_size(std::string_view what, std::vector<int64_t> counts, const GpuDescription& gpu);

}  // namespace tw
