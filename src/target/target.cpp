#include "target/target.h"

#include <fmt/format.h>

#include <cerrno>
#include <optional>
#include <system_error>

#include "support/diagnostic.h"
#include "support/extension.h"
#include "support/read_file.h"
#include "target/ascend.h"
#include "target/devices.h"
#include "target/features.h"
#include "target/gpus.h"
#include "target/host.h"
#include "target/opencl_devices.h"
#include "target/process_limits.h"

namespace tw {
namespace {

constexpr size_t kMaxFileBytes = 64 << 10;
constexpr const char* kTargetsHint =
    "the targets are cpu, interp, cpu:x86-64, cpu:x86-64-v2, cpu:x86-64-v3, cpu:x86-64-v4, cpu:aarch64, cuda, "
    "cuda:N, a described GPU such as cuda:sm_80 or cuda:sm_80+sim, opencl, opencl:N, ascend:910, ascend:310, either "
    "with +sim, and FILE.json";
constexpr std::string_view kSimulatorSuffix = "+sim";

std::optional<CpuDescription> describe_level(std::string_view level) {
  if (level == "aarch64") return describe_cpu(Architecture::AArch64, {});
  std::vector<std::string> features;
  if (level == "x86-64") return describe_cpu(Architecture::X86, features);
  features.insert(features.end(), {"sse4.2", "popcnt"});
  if (level == "x86-64-v2") return describe_cpu(Architecture::X86, features);
  features.insert(features.end(), {"avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"});
  if (level == "x86-64-v3") return describe_cpu(Architecture::X86, features);
  features.insert(features.end(), {"avx512bw", "avx512cd", "avx512dq", "avx512vl"});
  if (level == "x86-64-v4") return describe_cpu(Architecture::X86, features);
  return std::nullopt;
}

Target read_target(const std::string& path) {
  const std::optional<std::string> text = try_read_file(path, kMaxFileBytes + 1);
  if (!text) {
    const std::string reason = std::generic_category().message(errno);
    fail(Code::Io, fmt::format("cannot read the target '{}': {}", path, reason));
  }
  if (text->size() > kMaxFileBytes) {
    fail(Code::Limit, fmt::format("the target '{}' is longer than {} KiB", path, kMaxFileBytes >> 10U));
  }
  return target_from_json(*text, path);
}

Target find_simulated(std::string_view spelling) {
  const std::string_view device = spelling.substr(0, spelling.size() - kSimulatorSuffix.size());
  const auto refuse = [&] {
    fail(Code::Device,
         fmt::format("there is no target '{}': only a described CUDA GPU or an Ascend can be simulated", spelling), {},
         "write it as in cuda:sm_80+sim, ascend:910+sim or FILE.json+sim");
  };
  const bool is_gpu_by_name = device.starts_with("cuda") && !has_extension(device, ".json");
  if (device.ends_with(kSimulatorSuffix) || (device.starts_with("opencl") && !has_extension(device, ".json")) ||
      (is_gpu_by_name && !device.starts_with("cuda:sm_")))
    refuse();
  Target target = find_target(device);
  if (target.kind != TargetKind::Cuda && target.kind != TargetKind::Ascend) refuse();
  target.spelling = spelling;
  target.simulated = true;
  return target;
}

}  // namespace

std::string GpuDescription::architecture() const {
  if (!has_warps()) return "this OpenCL device";
  return fmt::format("sm_{}{}", capability, has_warpgroups() ? "a" : "");
}

Target find_target(std::string_view spelling) {
  const std::string text(spelling);
  if (spelling == "cpu") return {TargetKind::Cpu, text, host_cpu_name(), host_cpu()};
  if (spelling == "interp") return {TargetKind::Interpreter, text, "reference interpreter", {}};
  if (spelling.ends_with(kSimulatorSuffix)) return find_simulated(spelling);
  if (has_extension(spelling, ".json")) return read_target(text);
  if (spelling == "cuda" || spelling.starts_with("cuda:")) return find_gpu(spelling);
  if (spelling == "opencl" || spelling.starts_with("opencl:")) return find_opencl_device(spelling);
  if (spelling.starts_with("cpu:")) {
    if (std::optional<CpuDescription> cpu = describe_level(spelling.substr(4))) {
      cpu->cores = usable_cores();
      return {TargetKind::Cpu, text, fmt::format("any {} processor", spelling.substr(4)), std::move(*cpu)};
    }
  }
  if (spelling == "ascend" || spelling.starts_with("ascend:")) return find_ascend(spelling);
  fail(Code::Device, fmt::format("there is no target '{}'", spelling), {}, kTargetsHint);
}

std::vector<Target> list_devices() {
  std::vector<Target> devices = present_gpus();
  devices.insert(devices.begin(), find_target("cpu"));
  for (Target& device : present_opencl_devices()) devices.push_back(std::move(device));
  devices.push_back(find_target("interp"));
  return devices;
}

void require_runnable(const Target& target) {
  if (target.kind == TargetKind::Interpreter || target.spelling == "cpu" || target.simulated) return;
  if (target.kind == TargetKind::Cuda) {
    choose_gpu(target);
    return;
  }
  if (target.kind == TargetKind::OpenCl) {
    choose_opencl_device(target);
    return;
  }
  if (target.kind == TargetKind::Ascend) {
    fail(Code::Device, fmt::format("cannot run on '{}': Tilewright has no driver for an Ascend", target.spelling), {},
         fmt::format("run on the simulator, '{}+sim', or take the source from `tilewright emit`", target.spelling));
  }
  const CpuDescription host = host_cpu();
  const std::string hint = "run on 'cpu'; `tilewright check` and `tilewright emit` take any target";
  if (target.cpu.architecture != host.architecture) {
    fail(Code::Device,
         fmt::format("'{}' is an {} target, and this machine is {}", target.spelling, name_of(target.cpu.architecture),
                     name_of(host.architecture)),
         {}, hint);
  }
  std::vector<std::string> missing = target.cpu.features;
  std::erase_if(missing, [&](const std::string& feature) { return host.has(feature); });
  if (missing.empty()) return;
  fail(Code::Device,
       fmt::format("this machine cannot run '{}': it lacks {}", target.spelling, fmt::join(missing, ", ")), {}, hint);
}

}  // namespace tw
