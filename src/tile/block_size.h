#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "target/target.h"

namespace tw {

/// The threads of a block that has `counts` of them along its axes, innermost first. If the chip allows fewer, it fails
/// with `resources` and a tile that fits. `what` starts the message.
int checked_block_size(std::string_view what, const std::vector<int64_t>& counts, const GpuDescription& gpu);

/// A value for `--tile` that is near to `counts`, with at most `limit` threads.
std::string fitting_threads(std::vector<int64_t> counts, int64_t limit);

}  // namespace tw
