#pragma once

#include "codegen/c_like/interface.h"
#include "lower/ascend/core_program.h"

namespace tw {

/// CCE C, with a launch of `blocks` cores for each function.
GpuSource generate_cce(const ascend::CoreProgram& program, const AscendDescription& chip);

}  // namespace tw
