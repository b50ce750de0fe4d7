#pragma once

#include "codegen/c_like/interface.h"
#include "target/target.h"

namespace tw {

GpuSource generate_cuda(const GpuProgram& program, const GpuDescription& gpu);

}  // namespace tw
