#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "runtime/opencl/built_source.h"
#include "support/lru_cache.h"
#include "target/opencl_devices.h"
#include "target/opencl_driver.h"

namespace tw::opencl {

/// For this folder alone, which spares all others OpenCL's header. Its locks may be held across a `fork`, since
/// `driver` refuses the child before it takes one.
struct Device {
  Target target;
  cl_device_id id = nullptr;
  cl_context context = nullptr;
  cl_command_queue queue = nullptr;

  /// Held while one call goes into the queue: kernel objects hold their arguments, and all calls share the rest.
  mutable std::mutex call_mutex;
  mutable std::optional<Memory> scratch;
  mutable int64_t scratch_bytes = 0;
  mutable std::optional<Memory> failure;
  mutable int launches_in_flight = 0;

  mutable std::mutex builds_mutex;
  mutable LruCache<BuiltSource> builds{8};
};

/// "opencl:1 (Intel Arc A770)".
std::string introduce(const Device& device);

/// It lives as long as `built`.
cl_kernel kernel_of(const BuiltSource& built, const std::string& function);

}  // namespace tw::opencl
