#include "codegen/opencl/parked_arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <vector>

#include "codegen/c_like/body_printer.h"
#include "expr/buffer_bytes.h"
#include "support/integer.h"

namespace tw::opencl {
namespace {

using Kind = GpuParameter::Kind;

/// For the scratch memory, the failure and the indices of the host's loops.
constexpr int kOtherParameters = 16;
constexpr int64_t kBytesPerBlock = 16384;
constexpr int64_t kMostBlocks = 4096;

class Parking {
 public:
  Parking(const GlobalMemory& memory, const OpenClDescription& device, int threads)
      : given_(memory),
        memory_(memory),
        capacity_(static_cast<size_t>(std::max(device.max_parameter_bytes / 8 - kOtherParameters, 1))),
        threads_(threads),
        parked_(memory.arguments) {
    std::ranges::stable_sort(parked_, {}, [](const Buffer& argument) { return bytes_of(argument); });
    parked_.resize(parked_.size() - std::min(parked_.size(), capacity_));
    for (const Buffer& argument : parked_) {
      const int64_t offset = round_up(memory_.scratch_bytes, kGpuScratchAlignment);
      memory_.scratch_offsets[argument] = offset;
      memory_.scratch_bytes = offset + std::max<int64_t>(bytes_of(argument), 1);
    }
  }

  [[nodiscard]] const GlobalMemory& memory() const { return memory_; }

  void add_copies(GpuSource& source) const {
    source.plan.scratch_bytes = memory_.scratch_bytes;
    for (const bool is_inward : {true, false}) {
      std::vector<Buffer> moved = parked_;
      std::erase_if(moved, [&](const Buffer& argument) {
        return bytes_of(argument) == 0 || argument->role == (is_inward ? BufferRole::Result : BufferRole::Input);
      });
      for (size_t first = 0; first < moved.size(); first += capacity_) {
        std::vector<GpuStep>& steps = source.plan.steps;
        steps.insert(is_inward ? steps.begin() : steps.end(), GpuStep{source.plan.launches.size()});
        add_launch(std::span(moved).subspan(first, std::min(capacity_, moved.size() - first)), is_inward, source);
      }
    }
  }

 private:
  void add_launch(std::span<const Buffer> arguments, bool is_inward, GpuSource& source) const {
    GpuLaunch launch{.function = fmt::format("{}park_{}", is_inward ? "" : "un", source.plan.launches.size()),
                     .blocks = std::min(ceil_div(bytes_of(arguments.back()), kBytesPerBlock), kMostBlocks),
                     .threads = threads_,
                     .parameters = {{.kind = Kind::Scratch}}};
    std::vector<std::string> parameters = {"__global u8* scratch"};
    std::string body;
    for (const Buffer& argument : arguments) {
      const GpuParameter& parameter = launch.parameters.emplace_back(c_like::source_of(argument, given_));
      const std::string name = fmt::format("argument_{}", parameter.position);
      const std::string place = fmt::format("scratch + {}", memory_.scratch_offsets.at(argument));
      if (parameter.kind == Kind::Value) {
        const std::string_view type = name_of(c_like::stored_type(argument->type));
        parameters.push_back(fmt::format("{} {}", type, name));
        body += fmt::format("  if (get_global_id(0) == 0) *(__global {}*)({}) = {};\n", type, place, name);
        continue;
      }
      parameters.push_back(fmt::format("__global {}u8* {}", is_inward ? "const " : "", name));
      body += fmt::format("  copy_together({}, {}, {});\n", is_inward ? place : name, is_inward ? name : place,
                          bytes_of(argument));
    }
    const std::string head =
        fmt::format("\n// Some function has more tensors than the device allows it parameters.\n__kernel void {}(",
                    launch.function);
    source.text += c_like::wrapped(head, parameters, ") {\n", 4) + body + "}\n";
    source.plan.launches.push_back(std::move(launch));
  }

  const GlobalMemory& given_;
  GlobalMemory memory_;
  size_t capacity_;  // the arguments that one function can take
  int threads_;
  std::vector<Buffer> parked_;  // the smallest first
};

}  // namespace

GpuSource print_with_parked_arguments(const GlobalMemory& memory, const OpenClDescription& device, int threads,
                                      const std::function<GpuSource(const GlobalMemory&)>& print) {
  try {
    return print(memory);
  } catch (const Error& error) {
    if (error.code() != Code::Limit) throw;
  }
  const Parking parking(memory, device, threads);
  GpuSource source = print(parking.memory());
  parking.add_copies(source);
  return source;
}

}  // namespace tw::opencl
