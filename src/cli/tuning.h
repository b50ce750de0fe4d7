#pragma once

#include "cli/options.h"

namespace tw {

/// Does all of `tilewright tune` but print the report. Call it on a large stack.
TuneReport tune_kernel(const CommandOptions& options);

}  // namespace tw
