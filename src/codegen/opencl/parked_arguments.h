#pragma once

#include <functional>

#include "codegen/c_like/interface.h"
#include "target/opencl_description.h"

namespace tw::opencl {

/// Gives what `print` makes of a program's functions. If it fails with `limit`, as one of them has more parameters than
/// the device takes, the smaller arguments are parked in scratch memory, where one parameter reaches them all: launches
/// of `threads` threads, which come last in the plan's list, copy them there and back.
GpuSource print_with_parked_arguments(const GlobalMemory& memory, const OpenClDescription& device, int threads,
                                      const std::function<GpuSource(const GlobalMemory&)>& print);

}  // namespace tw::opencl
