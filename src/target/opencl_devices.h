#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "target/opencl_description.h"
#include "target/target.h"

namespace tw {

namespace opencl {
struct DeviceId;
/// The driver's handles of the device that is `opencl:<ordinal>`.
const DeviceId& id_of(int ordinal);
}  // namespace opencl

/// The most that Tilewright counts on, whatever a device offers.
constexpr int kMostOpenClThreads = 1 << 16;
constexpr int kMostComputeUnits = 1 << 16;

std::string_view name_of(OpenClType type);

/// OpenCL does not say what the work-groups on one compute unit share, so those figures are a typical GPU's.
GpuDescription describe_work_groups(int compute_units, int max_threads, int64_t shared_bytes, int64_t cache_bytes);

/// A CPU as OpenCL C reaches it: no instruction set is assumed.
CpuDescription describe_opencl_cpu(const OpenClDescription& device, const GpuDescription& work_groups);

/// Reads `opencl` or `opencl:1`. Fails with `device`.
Target find_opencl_device(std::string_view spelling);

/// Those that can run OpenCL C 1.2, the best first. Empty where there is no driver.
std::vector<Target> present_opencl_devices();

/// The device on which code for an OpenCL target runs: its own, or the best that has all that it describes. Fails with
/// `device`.
const Target& choose_opencl_device(const Target& target);

}  // namespace tw
