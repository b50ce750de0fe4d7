#include "runtime/opencl/device.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "runtime/memory.h"
#include "runtime/opencl/device_state.h"
#include "support/diagnostic.h"
#include "target/gpu_plan.h"

namespace tw::opencl {
namespace {

constinit std::mutex devices_mutex;

bool is_host(const Device& device) { return device.target.opencl->type == OpenClType::Cpu; }

std::unique_ptr<Device> create_device(int ordinal) {
  const Driver& api = driver();
  auto device = std::make_unique<Device>();
  device->target = present_opencl_devices().at(static_cast<size_t>(ordinal));
  device->id = id_of(ordinal).device;
  const std::string action = "open " + introduce(*device);
  const std::array<cl_context_properties, 3> properties = {
      CL_CONTEXT_PLATFORM, reinterpret_cast<cl_context_properties>(id_of(ordinal).platform), 0};
  cl_int result = CL_SUCCESS;
  device->context = api.create_context(properties.data(), 1, &device->id, nullptr, nullptr, &result);
  check(result, action);
  device->queue = api.create_queue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &result);
  check(result, action);
  return device;
}

std::byte* create_buffer(const Device& device, cl_mem_flags flags, std::byte* host, int64_t bytes,
                         std::string_view purpose) {
  const auto action = [&] {
    return fmt::format("allocate {} for {} on {}", describe_bytes(bytes), purpose, introduce(device));
  };
  if (const int64_t limit = device.target.opencl->max_buffer_bytes; bytes > limit) {
    fail(Code::Resources, fmt::format("cannot {}: a buffer there holds {} at most", action(), describe_bytes(limit)),
         {}, "use smaller sizes, or work on the data in parts");
  }
  // Such a driver takes memory that is not there, and the process is killed when it is written.
  if (is_host(device) && host == nullptr) require_memory(bytes, purpose);
  cl_int result = CL_SUCCESS;
  // No buffer may be empty.
  cl_mem buffer =
      driver().create_buffer(device.context, flags, static_cast<size_t>(std::max<int64_t>(bytes, 1)), host, &result);
  if (result != CL_SUCCESS) fail_call(result, action());
  return reinterpret_cast<std::byte*>(buffer);
}

}  // namespace

const Device& open_device(int ordinal) {
  driver();
  const std::lock_guard lock(devices_mutex);
  static auto& devices = *new std::map<int, std::unique_ptr<Device>>;
  std::unique_ptr<Device>& device = devices[ordinal];
  if (!device) device = create_device(ordinal);
  return *device;
}

std::string introduce(const Device& device) {
  return fmt::format("{} ({})", device.target.spelling, device.target.name);
}

void wait_for(const Device& device) { check(driver().finish(device.queue), "finish the work on the OpenCL device"); }

Memory::Memory(const Device& device, int64_t bytes, std::string_view purpose)
    : device_(device), handle_(create_buffer(device, CL_MEM_READ_WRITE, nullptr, bytes, purpose)) {}

Memory::Memory(const Device& device, std::byte* host, int64_t bytes, bool is_written, std::string_view purpose)
    : device_(device),
      handle_(create_buffer(device, CL_MEM_USE_HOST_PTR | (is_written ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY), host,
                            bytes, purpose)) {}

Memory::~Memory() {
  if (handle_ != nullptr && !is_forked()) driver().release_buffer(reinterpret_cast<cl_mem>(handle_));
}

bool Memory::is_usable_in_place(const Device& device, const std::byte* host, int64_t bytes) {
  return is_host(device) && bytes > 0 && reinterpret_cast<uintptr_t>(host) % kGpuVectorBytes == 0;
}

void Memory::upload(const std::byte* from, int64_t bytes) const {
  if (bytes == 0) return;
  check(driver().upload(device_.queue, reinterpret_cast<cl_mem>(handle_), CL_TRUE, 0, static_cast<size_t>(bytes), from,
                        0, nullptr, nullptr),
        "copy a tensor to the OpenCL device");
}

void Memory::download(std::byte* to, int64_t bytes) const {
  if (bytes == 0) return;
  // A fault in a launch shows here, so these words must fit that too.
  check(driver().download(device_.queue, reinterpret_cast<cl_mem>(handle_), CL_TRUE, 0, static_cast<size_t>(bytes), to,
                          0, nullptr, nullptr),
        "get the results from the OpenCL device");
}

}  // namespace tw::opencl
