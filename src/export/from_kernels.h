#pragma once

#include <vector>

#include "compile/kernel.h"
#include "export/function.h"
#include "export/targets.h"

namespace tw {

/// Compiles the kernel that the options name, or else all of the file's. Each takes those of the types and sizes, open
/// ones too, that it has, and a name that none has is a `name` error. Call it on a large stack.
std::vector<ExportedFunction> export_kernels(const SourceFile& source, const KernelOptions& options,
                                             const TypeArguments& types, const SizeValues& sizes,
                                             const LibraryTargets& targets);

}  // namespace tw
