#pragma once

#include "cli/options.h"

namespace tw {

/// Shows the progress of `search` on standard error, and tells it of Ctrl-C.
void show_tuning(const std::function<void(const Observer&)>& search);

/// Does all of `tilewright tune` but print the report. Call it on a large stack.
TuneReport tune_kernel(const CommandOptions& options);

}  // namespace tw
