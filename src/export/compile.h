#pragma once

#include "compile/kernel.h"
#include "export/function.h"
#include "records/store.h"

namespace tw {

/// A specialised program for a CPU or a GPU, with the schedule of its best record.
ExportedFunction::Kernel compile_exported(const Program& program, const std::vector<GpuArgument>& passing,
                                          const CompileOptions& options, const RecordStore& records);

}  // namespace tw
