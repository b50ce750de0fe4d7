#include "target/opencl_devices.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <ranges>
#include <tuple>

#include "support/diagnostic.h"
#include "support/fork.h"
#include "target/host.h"
#include "target/opencl_driver.h"
#include "target/process_limits.h"

namespace tw {
namespace {

struct PresentDevice {
  Target target;
  opencl::DeviceId id;
  bool shares_memory = false;  // with the host, as a GPU in the processor does
  int64_t cycles = 0;          // of all its compute units in a microsecond
};

struct Census {
  std::vector<PresentDevice> usable;  // the best first
  std::vector<std::string> unusable;  // each with the reason
};

/// Reads the properties of one device.
class Properties {
 public:
  explicit Properties(opencl::DeviceId id) : driver_(opencl::driver()), id_(id) {}

  template <typename Value>
  [[nodiscard]] Value get(cl_device_info key) const {
    return opencl::read_value<Value>(kAction, driver_.get_device_info, id_.device, key);
  }

  template <typename Value>
  [[nodiscard]] int64_t number(cl_device_info key, int64_t highest = INT64_MAX) const {
    return static_cast<int64_t>(std::min<uint64_t>(get<Value>(key), static_cast<uint64_t>(highest)));
  }

  [[nodiscard]] std::string text(cl_device_info key) const {
    return opencl::read_text(kAction, driver_.get_device_info, id_.device, key);
  }

  [[nodiscard]] std::string platform() const {
    return opencl::read_text(kAction, driver_.get_platform_info, id_.platform, cl_platform_info{CL_PLATFORM_NAME});
  }

  /// Launches have one dimension, whose own limit may be the lower.
  [[nodiscard]] int max_threads() const {
    std::vector<size_t> limits(std::max<size_t>(get<cl_uint>(CL_DEVICE_MAX_WORK_ITEM_DIMENSIONS), 1));
    opencl::check(driver_.get_device_info(id_.device, CL_DEVICE_MAX_WORK_ITEM_SIZES, limits.size() * sizeof(size_t),
                                          limits.data(), nullptr),
                  kAction);
    return static_cast<int>(
        std::clamp<size_t>(std::min(limits[0], get<size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE)), 1, kMostOpenClThreads));
  }

 private:
  static constexpr std::string_view kAction = "read the properties of an OpenCL device";

  const opencl::Driver& driver_;
  opencl::DeviceId id_;
};

OpenClDescription describe(const Properties& properties) {
  // A simulator may claim every type.
  const auto types = properties.get<cl_device_type>(CL_DEVICE_TYPE);
  const auto floats = properties.get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG);
  OpenClDescription device{
      .type = (types & CL_DEVICE_TYPE_GPU) != 0   ? OpenClType::Gpu
              : (types & CL_DEVICE_TYPE_CPU) != 0 ? OpenClType::Cpu
                                                  : OpenClType::Accelerator,
      .platform = properties.platform(),
      .driver = properties.text(CL_DRIVER_VERSION),
      .memory_bytes = properties.number<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE),
      .max_buffer_bytes = properties.number<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE),
      .max_parameter_bytes = static_cast<int>(properties.number<size_t>(CL_DEVICE_MAX_PARAMETER_SIZE, INT32_MAX)),
      .has_subnormals = (floats & CL_FP_DENORM) != 0,
      .has_fma = (floats & CL_FP_FMA) != 0,
      .has_exact_division = (floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0};
  const std::string extensions = properties.text(CL_DEVICE_EXTENSIONS);
  for (const auto name : std::views::split(extensions, ' ')) {
    if (!name.empty()) device.extensions.emplace_back(name.begin(), name.end());
  }
  std::ranges::sort(device.extensions);
  return device;
}

/// Empty if the device can be used.
std::string_view find_obstacle(const Properties& properties, const OpenClDescription& device) {
  const std::string language = properties.text(CL_DEVICE_OPENCL_C_VERSION);
  if (properties.get<cl_bool>(CL_DEVICE_AVAILABLE) == CL_FALSE) return "is not available";
  if (properties.get<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE) return "has no compiler";
  if (language.starts_with("OpenCL C 1.0") || language.starts_with("OpenCL C 1.1")) return "lacks OpenCL C 1.2";
  if (properties.get<cl_bool>(CL_DEVICE_ENDIAN_LITTLE) == CL_FALSE) return "is big-endian";
  if (properties.text(CL_DEVICE_PROFILE) == "EMBEDDED_PROFILE" && !device.has("cles_khr_int64"))
    return "has no 64-bit integers";
  // The embedded profile requires neither.
  const auto floats = properties.get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG);
  if ((floats & CL_FP_ROUND_TO_NEAREST) == 0) return "does not round f32 to the nearest";
  if ((floats & CL_FP_INF_NAN) == 0) return "has no infinities or NaNs";
  return {};
}

/// OpenCL tells the width of a CPU's vectors and its last cache. It is the host's processor, so the rest is known too.
CpuDescription describe_host_device(const Properties& properties, const Target& target) {
  const CpuDescription host = host_cpu();
  CpuDescription cpu = describe_opencl_cpu(*target.opencl, target.gpu);
  const int64_t lanes = properties.number<cl_uint>(CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT, 16);
  cpu.vector_bytes = 4 * static_cast<int>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(lanes, 4))));
  // A driver may compile for an older processor than this one.
  if (cpu.vector_bytes == host.vector_bytes) cpu.vector_registers = host.vector_registers;
  cpu.l1_bytes = host.l1_bytes;
  cpu.l2_bytes = host.l2_bytes;
  cpu.l3_bytes = host.l3_bytes;
  return cpu;
}

void enrol(opencl::DeviceId id, Census& census) {
  const Properties properties(id);
  const auto device = std::make_shared<const OpenClDescription>(describe(properties));
  Target target{.kind = TargetKind::OpenCl, .name = properties.text(CL_DEVICE_NAME), .opencl = device};
  if (const std::string_view obstacle = find_obstacle(properties, *device); !obstacle.empty()) {
    census.unusable.push_back(fmt::format("{} {}", target.name, obstacle));
    return;
  }
  const int64_t units =
      std::max<int64_t>(properties.number<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS, kMostComputeUnits), 1);
  target.gpu = describe_work_groups(static_cast<int>(units), properties.max_threads(),
                                    properties.number<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE, 1 << 30),
                                    properties.number<cl_ulong>(CL_DEVICE_GLOBAL_MEM_CACHE_SIZE, int64_t{1} << 36));
  if (device->type == OpenClType::Cpu) target.cpu = describe_host_device(properties, target);
  census.usable.push_back({.target = std::move(target),
                           .id = id,
                           .shares_memory = properties.get<cl_bool>(CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE,
                           .cycles = units * properties.number<cl_uint>(CL_DEVICE_MAX_CLOCK_FREQUENCY)});
}

Census take_census() {
  Census census;
  for (const opencl::DeviceId id : opencl::driver().devices) {
    try {
      enrol(id, census);
    } catch (const Error& error) {
      // One broken driver must not hide the others' devices.
      census.unusable.push_back(error.diagnostic().message);
    }
  }
  std::ranges::stable_sort(census.usable, {}, [](const PresentDevice& device) {
    return std::tuple(device.target.opencl->type, device.shares_memory, -device.cycles);
  });
  for (int ordinal = 0; PresentDevice & device : census.usable) {
    device.target.spelling = ordinal == 0 ? "opencl" : fmt::format("opencl:{}", ordinal);
    device.target.ordinal = ordinal++;
  }
  return census;
}

const Census& census() {
  opencl::driver();
  const ForkDelay delay;
  static const auto* const taken = new Census(take_census());
  return *taken;
}

const std::vector<PresentDevice>& require_devices() {
  const Census& known = census();
  if (!known.usable.empty()) return known.usable;
  fail(Code::Device,
       known.unusable.empty() ? "there is no opencl device here: the ICD loader finds no driver that has one"
                              : fmt::format("no opencl device here can be used: {}", fmt::join(known.unusable, "; ")),
       {},
       "install your GPU's OpenCL driver, or PoCL for the CPU (on Debian, pocl-opencl-icd); `clinfo` shows what the "
       "loader finds in /etc/OpenCL/vendors or OCL_ICD_VENDORS");
}

/// What code for `described` may use, and `present` has not. Its type and the rest decide only how fast code runs.
std::vector<std::string> find_lacks(const Target& described, const Target& present) {
  const OpenClDescription& wanted = *described.opencl;
  const OpenClDescription& offered = *present.opencl;
  std::vector<std::string> lacks = wanted.extensions;
  std::erase_if(lacks, [&](const std::string& extension) { return offered.has(extension); });
  const auto compare = [&](int64_t need, int64_t have, std::string_view what) {
    if (need > have) lacks.push_back(fmt::format("{} {} (it has {})", need, what, have));
  };
  compare(described.gpu.max_threads, present.gpu.max_threads, "threads in a work-group");
  compare(described.gpu.shared_bytes, present.gpu.shared_bytes, "bytes of local memory");
  compare(wanted.max_parameter_bytes, offered.max_parameter_bytes, "bytes of parameters");
  if (wanted.has_subnormals && !offered.has_subnormals) lacks.emplace_back("subnormals");
  if (wanted.has_exact_division && !offered.has_exact_division) lacks.emplace_back("exact division");
  return lacks;
}

}  // namespace

const opencl::DeviceId& opencl::id_of(int ordinal) { return census().usable.at(static_cast<size_t>(ordinal)).id; }

std::string_view name_of(OpenClType type) {
  return type == OpenClType::Gpu ? "gpu" : type == OpenClType::Cpu ? "cpu" : "accelerator";
}

GpuDescription describe_work_groups(int compute_units, int max_threads, int64_t shared_bytes, int64_t cache_bytes) {
  const int resident_threads = std::max(max_threads, 2048);
  return {.capability = 0,
          .multiprocessors = compute_units,
          .max_threads = max_threads,
          .shared_bytes = shared_bytes,
          .l2_bytes = cache_bytes,
          .multiprocessor_threads = resident_threads,
          .multiprocessor_blocks = 16,
          .multiprocessor_registers = 32 * resident_threads,
          .multiprocessor_shared_bytes = std::max<int64_t>(shared_bytes, 64 << 10)};
}

CpuDescription describe_opencl_cpu(const OpenClDescription& device, const GpuDescription& work_groups) {
  CpuDescription cpu{.cores = std::min(work_groups.multiprocessors, kMaxThreads)};
  if (device.has_fma) cpu.features = {"fma"};
  return cpu;
}

Target find_opencl_device(std::string_view spelling) {
  size_t ordinal = 0;
  if (const size_t colon = spelling.find(':'); colon != std::string_view::npos) {
    const auto [end, error] = std::from_chars(spelling.begin() + colon + 1, spelling.end(), ordinal);
    if (error != std::errc() || end != spelling.end()) {
      fail(Code::Device, fmt::format("there is no target '{}'", spelling), {},
           "write opencl for the best device, or opencl:N for one that `tilewright devices` lists");
    }
  }
  const std::vector<PresentDevice>& devices = require_devices();
  if (ordinal >= devices.size()) {
    fail(Code::Device,
         fmt::format("there is no '{}': this process sees {} OpenCL device{}", spelling, devices.size(),
                     devices.size() == 1 ? "" : "s"),
         {}, "devices are numbered from 0, and `tilewright devices` lists them");
  }
  Target target = devices[ordinal].target;
  target.spelling = spelling;
  return target;
}

std::vector<Target> present_opencl_devices() {
  std::vector<Target> devices;
  try {
    for (const PresentDevice& device : census().usable) devices.push_back(device.target);
  } catch (const Error&) {
    // The reason is given to whoever asks for `opencl`.
    return devices;
  }
  return devices;
}

const Target& choose_opencl_device(const Target& target) {
  const std::vector<PresentDevice>& devices = require_devices();
  if (target.ordinal >= 0) return devices.at(static_cast<size_t>(target.ordinal)).target;
  const Target* chosen = nullptr;
  std::vector<std::string> refusals;
  for (const PresentDevice& device : devices) {
    const Target& present = device.target;
    if (const std::vector<std::string> lacks = find_lacks(target, present); !lacks.empty()) {
      refusals.push_back(fmt::format("{} ({}) lacks {}", present.spelling, present.name, fmt::join(lacks, ", ")));
    } else if (present.opencl->type == target.opencl->type) {
      return present;
    } else if (chosen == nullptr) {
      chosen = &present;
    }
  }
  if (chosen != nullptr) return *chosen;
  fail(Code::Device, fmt::format("no device here can run '{}': {}", target.spelling, fmt::join(refusals, "; ")), {},
       "run on 'opencl'; `tilewright check` and `tilewright emit` take any target");
}

}  // namespace tw
