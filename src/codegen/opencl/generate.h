#pragma once

#include "codegen/c_like/interface.h"
#include "target/opencl_description.h"

namespace tw {

/// Takes launches that were lowered for a device without warps. Fails with `unsupported` if they need what the device
/// lacks.
GpuSource generate_opencl(const GpuProgram& program, const OpenClDescription& device);

}  // namespace tw
