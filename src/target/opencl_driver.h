#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <string>
#include <string_view>
#include <vector>

/// The part of OpenCL's API that Tilewright calls. It is loaded at run time, so one build works with and without it.
namespace tw::opencl {

#define TILEWRIGHT_OPENCL_FUNCTIONS(ENTRY)             \
  ENTRY(list_platforms, clGetPlatformIDs)              \
  ENTRY(get_platform_info, clGetPlatformInfo)          \
  ENTRY(list_devices, clGetDeviceIDs)                  \
  ENTRY(get_device_info, clGetDeviceInfo)              \
  ENTRY(create_context, clCreateContext)               \
  ENTRY(create_queue, clCreateCommandQueue)            \
  ENTRY(create_buffer, clCreateBuffer)                 \
  ENTRY(release_buffer, clReleaseMemObject)            \
  ENTRY(upload, clEnqueueWriteBuffer)                  \
  ENTRY(download, clEnqueueReadBuffer)                 \
  ENTRY(create_program, clCreateProgramWithSource)     \
  ENTRY(build_program, clBuildProgram)                 \
  ENTRY(get_build_info, clGetProgramBuildInfo)         \
  ENTRY(get_program_info, clGetProgramInfo)            \
  ENTRY(release_program, clReleaseProgram)             \
  ENTRY(create_kernel, clCreateKernel)                 \
  ENTRY(get_work_group_info, clGetKernelWorkGroupInfo) \
  ENTRY(set_argument, clSetKernelArg)                  \
  ENTRY(release_kernel, clReleaseKernel)               \
  ENTRY(launch, clEnqueueNDRangeKernel)                \
  ENTRY(get_profiling_info, clGetEventProfilingInfo)   \
  ENTRY(release_event, clReleaseEvent)                 \
  ENTRY(flush, clFlush)                                \
  ENTRY(finish, clFinish)

struct DeviceId {
  cl_platform_id platform = nullptr;
  cl_device_id device = nullptr;
};

struct Driver {
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is the name of a member
#define TILEWRIGHT_DECLARE(member, symbol) decltype(&(symbol)) member = nullptr;
  TILEWRIGHT_OPENCL_FUNCTIONS(TILEWRIGHT_DECLARE)
#undef TILEWRIGHT_DECLARE

  std::vector<DeviceId> devices;  // of all platforms, in the loader's order
};

/// Loads the ICD loader and starts its platforms at the first call. Fails with `device`, saying what to do, where there
/// is no loader, and in a child of a process that had done so.
const Driver& driver();

/// In such a child, where the drivers' threads are gone, not even a handle may be released.
bool is_forked();

/// `action` completes "cannot ...". The error names the driver's code, and gives a way out.
[[noreturn]] void fail_call(cl_int result, std::string_view action);

inline void check(cl_int result, std::string_view action) {
  if (result != CL_SUCCESS) fail_call(result, action);
}

/// What one of the API's `Get...Info` functions gives, with `keys` as its leading arguments.
template <typename Value, typename Query, typename... Keys>
Value read_value(std::string_view action, Query query, Keys... keys) {
  Value value{};
  check(query(keys..., sizeof value, &value, nullptr), action);
  return value;
}

/// Likewise for a text, without the zero and the spaces that end it.
template <typename Query, typename... Keys>
std::string read_text(std::string_view action, Query query, Keys... keys) {
  size_t bytes = 0;
  check(query(keys..., 0, nullptr, &bytes), action);
  std::string text(bytes, '\0');
  if (bytes > 0) check(query(keys..., bytes, text.data(), nullptr), action);
  text.erase(text.find_last_not_of(std::string_view(" \r\n\0", 4)) + 1);
  return text;
}

}  // namespace tw::opencl
