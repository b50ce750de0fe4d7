#pragma once

#include "cli/options.h"
#include "cli/report.h"

namespace tw {

// The actions of `tilewright records`.

Report list_records(const CommandOptions& options);
Report export_records(const CommandOptions& options);
Report import_records(const CommandOptions& options);

}  // namespace tw
