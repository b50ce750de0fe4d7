#pragma once

#include "cli/options.h"
#include "cli/report.h"

namespace tw {

/// `tilewright build`. Call it on a large stack.
Report build_library(const CommandOptions& options);

}  // namespace tw
