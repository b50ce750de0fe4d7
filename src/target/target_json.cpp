#include <fmt/format.h>

#include <bit>
#include <nlohmann/json.hpp>

#include "support/diagnostic.h"
#include "target/devices.h"
#include "target/features.h"
#include "target/gpus.h"
#include "target/occupancy.h"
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

CpuDescription read_cpu(Fields& fields) {
  CpuDescription cpu = read_instructions(fields);
  cpu.vector_bytes = fields.integer("vector_bytes", 16, cpu.vector_bytes);
  if (!std::has_single_bit(static_cast<unsigned>(cpu.vector_bytes)))
    fields.refuse("'vector_bytes' must be 16, 32 or 64");
  cpu.vector_registers = fields.integer("vector_registers", 16, cpu.vector_registers);
  cpu.l1_bytes = fields.integer<int64_t>("l1_bytes", 4 << 10, 16 << 20);
  cpu.l2_bytes = fields.integer<int64_t>("l2_bytes", cpu.l1_bytes, 1 << 30);
  cpu.l3_bytes = fields.integer<int64_t>("l3_bytes", cpu.l1_bytes, int64_t{1} << 36);
  cpu.cores = fields.integer("cores", 1, kMaxThreads);
  return cpu;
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

}  // namespace

std::string to_json(const Target& target) {
  Json object;
  object["version"] = kFormatVersion;
  object["target"] = target.spelling;
  object["name"] = target.name;
  object["kind"] = target.kind == TargetKind::Cpu ? "cpu" : target.kind == TargetKind::Cuda ? "cuda" : "interp";
  if (target.kind == TargetKind::Cuda) write_gpu(target.gpu, object);
  if (target.kind == TargetKind::Cpu) {
    const CpuDescription& cpu = target.cpu;
    object["architecture"] = name_of(cpu.architecture);
    object["features"] = cpu.features;
    object["vector_bytes"] = cpu.vector_bytes;
    object["vector_registers"] = cpu.vector_registers;
    object["l1_bytes"] = cpu.l1_bytes;
    object["l2_bytes"] = cpu.l2_bytes;
    object["l3_bytes"] = cpu.l3_bytes;
    object["cores"] = cpu.cores;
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
  } else if (kind == "interp") {
    target.kind = TargetKind::Interpreter;
  } else {
    fields.refuse(R"('kind' must be "cpu", "cuda" or "interp")");
  }
  fields.require_all_taken();
  return target;
}

}  // namespace tw
