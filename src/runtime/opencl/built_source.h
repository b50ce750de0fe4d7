#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "runtime/opencl/device.h"

namespace tw::opencl {

/// What the driver says of one built function.
struct FunctionLimits {
  int max_threads = 0;  // of a work-group, which its registers may make fewer than the device's
  int64_t shared_bytes = 0;
  int64_t private_bytes = 0;  // of one work-item
};

/// OpenCL C 1.2 that a device's compiler has accepted.
class BuiltSource;

/// Division and square roots are exact where the device offers that. The last few results are kept, so that asking for
/// limits and then loading builds once. A failure shows the driver's log, and the line that it blames.
std::shared_ptr<const BuiltSource> build(const Device& device, const std::string& source);

FunctionLimits limits_of(const BuiltSource& built, const std::string& function);

/// What the device's compiler made, where the driver gives that as text, as NVIDIA's does. Else it is empty.
std::string assembly_of(const BuiltSource& built);

}  // namespace tw::opencl
