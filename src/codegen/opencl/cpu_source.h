#pragma once

#include "codegen/c_like/interface.h"
#include "target/opencl_description.h"

namespace tw {

/// Takes the launches of `lower_for_cpu_device`. Fails as `generate_opencl` does.
GpuSource generate_opencl_for_cpu(const GpuProgram& program, const OpenClDescription& device);

}  // namespace tw
