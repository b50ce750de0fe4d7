// Preloaded, this makes the real OpenCL device behave as a GPU does whose registers do not reach for its largest
// work-group: each built kernel takes at most STAND_IN_KERNEL_THREADS, and a larger launch fails.

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "target/opencl_driver.h"

namespace {

template <typename Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), name));
}

size_t most_threads() {
  const char* limit = std::getenv("STAND_IN_KERNEL_THREADS");
  return limit == nullptr ? SIZE_MAX : std::strtoul(limit, nullptr, 10);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name): OpenCL's names

[[gnu::visibility("default")]] cl_int clGetKernelWorkGroupInfo(cl_kernel kernel, cl_device_id device,
                                                               cl_kernel_work_group_info key, size_t bytes, void* value,
                                                               size_t* written) {
  const cl_int result = real<decltype(clGetKernelWorkGroupInfo)>(__func__)(kernel, device, key, bytes, value, written);
  if (result == CL_SUCCESS && key == CL_KERNEL_WORK_GROUP_SIZE) {
    size_t& threads = *static_cast<size_t*>(value);
    threads = std::min(threads, most_threads());
  }
  return result;
}

[[gnu::visibility("default")]] cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel,
                                                             cl_uint dimensions, const size_t* offset,
                                                             const size_t* all, const size_t* group, cl_uint waits,
                                                             const cl_event* awaited, cl_event* event) {
  if (*group > most_threads() || std::getenv("STAND_IN_LAUNCHES_FAIL") != nullptr) return CL_OUT_OF_RESOURCES;
  return real<decltype(clEnqueueNDRangeKernel)>(__func__)(queue, kernel, dimensions, offset, all, group, waits, awaited,
                                                          event);
}

// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
