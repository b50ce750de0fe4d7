#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>

#include "support/diagnostic.h"
#include "target/ascend.h"
#include "target/devices.h"
#include "target/features.h"
#include "target/gpus.h"
#include "target/occupancy.h"
#include "target/opencl_devices.h"
#include "target/process_limits.h"

namespace tw {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;
constexpr int kMaxNesting = 8;

/// Hands out each field of a target file once, so that those left over are known to be mistakes.
class Fields {
 public:
  Fields(std::string_view text, std::string_view path) : path_(path) {
    try {
      object_ = Json::parse(text, [&](int depth, Json::parse_event_t, const Json&) {
        if (depth > kMaxNesting) refuse("it is nested too deeply");
        return true;
      });
    } catch (const Json::parse_error& error) {
      refuse(fmt::format("it is not JSON from byte {} on", error.byte));
    } catch (const Json::out_of_range&) {
      refuse("a number is out of range");
    }
    if (!object_.is_object()) refuse("it is not a JSON object");
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    fail(Code::Device, fmt::format("'{}' does not describe a device: {}", path_, reason), {},
         "start from one element of the list that `tilewright devices --json` prints");
  }

  std::string text(const char* key) {
    const Json value = take(key);
    if (!value.is_string()) refuse(fmt::format("'{}' must be a string", key));
    return value.get<std::string>();
  }

  std::vector<std::string> texts(const char* key) {
    const Json value = take(key);
    if (!value.is_array() || !std::all_of(value.begin(), value.end(), std::mem_fn(&Json::is_string))) {
      refuse(fmt::format("'{}' must be a list of strings", key));
    }
    return value.get<std::vector<std::string>>();
  }

  template <typename Integer>
  Integer integer(const char* key, Integer lowest, Integer highest) {
    const Json value = take(key);
    if (!value.is_number_integer() || value.get<int64_t>() < lowest || value.get<int64_t>() > highest) {
      refuse(fmt::format("'{}' must be an integer from {} to {}, not {:.40}", key, lowest, highest, value.dump()));
    }
    return value.get<Integer>();
  }

  bool flag(const char* key) {
    const Json value = take(key);
    if (!value.is_boolean()) refuse(fmt::format("'{}' must be true or false", key));
    return value.get<bool>();
  }

  [[nodiscard]] bool has(const char* key) const { return object_.contains(key); }

  void require_all_taken() const {
    if (!object_.empty()) refuse(fmt::format("{:.40} is not a field of this kind", Json(object_.begin().key()).dump()));
  }

 private:
  Json take(const char* key) {
    if (!object_.contains(key)) refuse(fmt::format("'{}' is missing", key));
    Json value = std::move(object_[key]);
    object_.erase(key);
    return value;
  }

  std::string_view path_;
  Json object_;
};

CpuDescription read_instructions(Fields& fields) {
  const std::string name = fields.text("architecture");
  const Architecture architecture = name == name_of(Architecture::X86) ? Architecture::X86 : Architecture::AArch64;
  if (name != name_of(architecture)) fields.refuse(R"('architecture' must be "x86-64" or "aarch64")");
  std::vector<std::string> features = fields.texts("features");
  for (const std::string& feature : features) {
    if (find_feature(architecture, feature) != nullptr) continue;
    fields.refuse(fmt::format("{:.40} is not among the features of {}: {}", Json(feature).dump(), name,
                              fmt::join(feature_names(architecture), ", ")));
  }
  return describe_cpu(architecture, std::move(features));
}

/// `cpu` comes with the most vectors that it may have.
void read_vectors_and_caches(Fields& fields, CpuDescription& cpu) {
  cpu.vector_bytes = fields.integer("vector_bytes", 16, cpu.vector_bytes);
  if (!std::has_single_bit(static_cast<unsigned>(cpu.vector_bytes)))
    fields.refuse("'vector_bytes' must be 16, 32 or 64");
  cpu.vector_registers = fields.integer("vector_registers", 16, cpu.vector_registers);
  cpu.l1_bytes = fields.integer<int64_t>("l1_bytes", 4 << 10, 16 << 20);
  cpu.l2_bytes = fields.integer<int64_t>("l2_bytes", cpu.l1_bytes, 1 << 30);
  cpu.l3_bytes = fields.integer<int64_t>("l3_bytes", cpu.l1_bytes, int64_t{1} << 36);
}

void write_vectors_and_caches(const CpuDescription& cpu, Json& object) {
  object["vector_bytes"] = cpu.vector_bytes;
  object["vector_registers"] = cpu.vector_registers;
  object["l1_bytes"] = cpu.l1_bytes;
  object["l2_bytes"] = cpu.l2_bytes;
  object["l3_bytes"] = cpu.l3_bytes;
}

CpuDescription read_cpu(Fields& fields) {
  CpuDescription cpu = read_instructions(fields);
  read_vectors_and_caches(fields, cpu);
  cpu.cores = fields.integer("cores", 1, kMaxThreads);
  return cpu;
}

void write_cpu(const CpuDescription& cpu, Json& object) {
  object["architecture"] = name_of(cpu.architecture);
  object["features"] = cpu.features;
  write_vectors_and_caches(cpu, object);
  object["cores"] = cpu.cores;
}

GpuDescription read_gpu(Fields& fields) {
  GpuDescription gpu;
  gpu.capability = fields.integer("capability", kOldestCapability, 999);
  gpu.multiprocessors = fields.integer("multiprocessors", 1, 4096);
  gpu.max_threads = fields.integer("max_threads", 4 * kWarpThreads, 1024);
  if (gpu.max_threads % kWarpThreads != 0) fields.refuse("'max_threads' must be a multiple of 32");
  gpu.shared_bytes = fields.integer<int64_t>("shared_bytes", 16 << 10, 1 << 20);
  gpu.l2_bytes = fields.integer<int64_t>("l2_bytes", 0, int64_t{1} << 36);
  gpu.multiprocessor_threads = fields.integer("multiprocessor_threads", gpu.max_threads, 8192);
  gpu.multiprocessor_blocks = fields.integer("multiprocessor_blocks", 1, 256);
  // ptxas takes it that a block can have this many.
  gpu.multiprocessor_registers = fields.integer("multiprocessor_registers", 64 << 10, 1 << 20);
  gpu.multiprocessor_shared_bytes = fields.integer<int64_t>("multiprocessor_shared_bytes", gpu.shared_bytes, 2 << 20);
  if (resident_blocks(gpu, {.shared_bytes = gpu.shared_bytes}) == 0) {
    fields.refuse("'multiprocessor_shared_bytes' must hold the largest block, and from sm_80 another 1024 bytes");
  }
  return gpu;
}

void write_gpu(const GpuDescription& gpu, Json& object) {
  object["capability"] = gpu.capability;
  object["multiprocessors"] = gpu.multiprocessors;
  object["max_threads"] = gpu.max_threads;
  object["shared_bytes"] = gpu.shared_bytes;
  object["l2_bytes"] = gpu.l2_bytes;
  object["multiprocessor_threads"] = gpu.multiprocessor_threads;
  object["multiprocessor_blocks"] = gpu.multiprocessor_blocks;
  object["multiprocessor_registers"] = gpu.multiprocessor_registers;
  object["multiprocessor_shared_bytes"] = gpu.multiprocessor_shared_bytes;
}

OpenClType read_opencl_type(Fields& fields) {
  const std::string name = fields.text("type");
  for (const OpenClType type : {OpenClType::Gpu, OpenClType::Accelerator, OpenClType::Cpu}) {
    if (name == name_of(type)) return type;
  }
  fields.refuse(R"('type' must be "gpu", "accelerator" or "cpu")");
}

void read_opencl(Fields& fields, Target& target) {
  OpenClDescription device{.type = read_opencl_type(fields),
                           .platform = fields.text("platform"),
                           .driver = fields.text("driver"),
                           .extensions = fields.texts("extensions"),
                           .memory_bytes = fields.integer<int64_t>("memory_bytes", 1, INT64_MAX),
                           .max_buffer_bytes = fields.integer<int64_t>("max_buffer_bytes", 1, INT64_MAX),
                           .max_parameter_bytes = fields.integer("max_parameter_bytes", 256, INT32_MAX),
                           .has_subnormals = fields.flag("subnormals"),
                           .has_fma = fields.flag("fma"),
                           .has_exact_division = fields.flag("exact_division")};
  std::ranges::sort(device.extensions);
  const int units = fields.integer("compute_units", 1, kMostComputeUnits);
  const int threads = fields.integer("max_threads", 1, kMostOpenClThreads);
  const auto shared_bytes = fields.integer<int64_t>("shared_bytes", 0, 1 << 30);
  const auto cache_bytes = fields.integer<int64_t>("cache_bytes", 0, int64_t{1} << 36);
  target.gpu = describe_work_groups(units, threads, shared_bytes, cache_bytes);
  CpuDescription cpu = describe_opencl_cpu(device, target.gpu);
  cpu.vector_bytes = 64;
  cpu.vector_registers = 32;
  // A CPU's file may be given another type, to see what a GPU would get.
  if (device.type == OpenClType::Cpu || fields.has("vector_bytes")) read_vectors_and_caches(fields, cpu);
  if (device.type == OpenClType::Cpu) target.cpu = std::move(cpu);
  target.opencl = std::make_shared<const OpenClDescription>(std::move(device));
}

void write_opencl(const Target& target, Json& object) {
  const OpenClDescription& device = *target.opencl;
  object["type"] = name_of(device.type);
  object["platform"] = device.platform;
  object["driver"] = device.driver;
  object["compute_units"] = target.gpu.multiprocessors;
  object["max_threads"] = target.gpu.max_threads;
  object["shared_bytes"] = target.gpu.shared_bytes;
  object["cache_bytes"] = target.gpu.l2_bytes;
  object["memory_bytes"] = device.memory_bytes;
  object["max_buffer_bytes"] = device.max_buffer_bytes;
  object["max_parameter_bytes"] = device.max_parameter_bytes;
  object["subnormals"] = device.has_subnormals;
  object["fma"] = device.has_fma;
  object["exact_division"] = device.has_exact_division;
  object["extensions"] = device.extensions;
  if (device.type == OpenClType::Cpu) write_vectors_and_caches(target.cpu, object);
}

constexpr std::array<const char*, kCoreMemories> kCoreMemoryKeys = {"ub_bytes", "l1_bytes", "l0a_bytes", "l0b_bytes",
                                                                    "l0c_bytes"};

AscendDescription read_ascend(Fields& fields) {
  AscendDescription ascend{.chip = fields.integer("chip", 310, 910)};
  if (ascend.chip != 310 && ascend.chip != 910) fields.refuse("'chip' must be 310 or 910");
  ascend.cores = fields.integer("cores", 1, kMostAscendCores);
  for (size_t memory = 0; memory < kCoreMemories; ++memory)
    ascend.memory_bytes.at(memory) = fields.integer<int64_t>(kCoreMemoryKeys.at(memory), 4 << 10, 1 << 20);
  ascend.megahertz = fields.integer("megahertz", 1, 100'000);
  ascend.l2_bytes = fields.integer<int64_t>("l2_bytes", 0, int64_t{1} << 36);
  ascend.read_rate = fields.integer("read_rate", 1, 4096);
  ascend.write_rate = fields.integer("write_rate", 1, 4096);
  ascend.l2_read_rate = fields.integer("l2_read_rate", 1, 4096);
  return ascend;
}

void write_ascend(const AscendDescription& ascend, Json& object) {
  object["chip"] = ascend.chip;
  object["cores"] = ascend.cores;
  for (size_t memory = 0; memory < kCoreMemories; ++memory)
    object[kCoreMemoryKeys.at(memory)] = ascend.memory_bytes.at(memory);
  object["megahertz"] = ascend.megahertz;
  object["l2_bytes"] = ascend.l2_bytes;
  object["read_rate"] = ascend.read_rate;
  object["write_rate"] = ascend.write_rate;
  object["l2_read_rate"] = ascend.l2_read_rate;
}

}  // namespace

std::string to_json(const Target& target) {
  Json object;
  object["version"] = kFormatVersion;
  object["target"] = target.spelling;
  object["name"] = target.name;
  switch (target.kind) {
    case TargetKind::Interpreter: object["kind"] = "interp"; break;
    case TargetKind::Cpu:
      object["kind"] = "cpu";
      write_cpu(target.cpu, object);
      break;
    case TargetKind::Cuda:
      object["kind"] = "cuda";
      write_gpu(target.gpu, object);
      break;
    case TargetKind::OpenCl:
      object["kind"] = "opencl";
      write_opencl(target, object);
      break;
    case TargetKind::Ascend:
      object["kind"] = "ascend";
      write_ascend(*target.ascend, object);
      break;
  }
  return object.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Target target_from_json(std::string_view text, std::string_view path) {
  Fields fields(text, path);
  if (const int version = fields.integer("version", 1, INT32_MAX); version > kFormatVersion) {
    fields.refuse(fmt::format("its version is {}, and this Tilewright reads up to {}", version, kFormatVersion));
  }
  // This names the device on the machine that wrote the file; here the path does.
  fields.text("target");
  Target target{.spelling = std::string(path), .name = fields.text("name")};
  const std::string kind = fields.text("kind");
  if (kind == "cpu") {
    target.cpu = read_cpu(fields);
  } else if (kind == "cuda") {
    target.kind = TargetKind::Cuda;
    target.gpu = read_gpu(fields);
  } else if (kind == "opencl") {
    target.kind = TargetKind::OpenCl;
    read_opencl(fields, target);
  } else if (kind == "ascend") {
    target.kind = TargetKind::Ascend;
    target.ascend = std::make_shared<const AscendDescription>(read_ascend(fields));
  } else if (kind == "interp") {
    target.kind = TargetKind::Interpreter;
  } else {
    fields.refuse(R"('kind' must be "cpu", "cuda", "opencl", "ascend" or "interp")");
  }
  fields.require_all_taken();
  return target;
}

}  // namespace tw
