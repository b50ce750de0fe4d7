#include "compile/record_key.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "compile/common_passes.h"
#include "program/identity.h"
#include "support/digest.h"
#include "support/phrases.h"
#include "target/ascend.h"
#include "target/opencl_description.h"
#include "tile/gpu_tile.h"

namespace tw {
namespace {

std::string hexadecimal(uint64_t value) { return fmt::format("{:016x}", value); }

/// The same for any order of its parts.
std::string spell(const TileRequest& tile) {
  std::vector<std::string> parts;
  if (tile.block) parts.push_back("block=" + to_string(*tile.block));
  if (tile.warp) parts.push_back("warp=" + to_string(*tile.warp));
  if (tile.instruction) parts.push_back("instruction=" + to_string(*tile.instruction));
  if (tile.stages) parts.push_back(fmt::format("stages={}", *tile.stages));
  if (!tile.threads.empty()) parts.push_back(fmt::format("threads={}", fmt::join(tile.threads, "x")));
  return fmt::format("{}", fmt::join(parts, ","));
}

std::string space_of(const CompileOptions& options) {
  if (options.tile) return "tile " + spell(parse_tile_request(*options.tile));
  return options.schedule ? "template " + hexadecimal(digest(to_string(read_steps(*options.schedule))))
                          : kAutomaticSpace;
}

}  // namespace

Record blank_record(const Program& program, const std::vector<GpuArgument>& passing, const CompileOptions& options) {
  const ProgramIdentity identity = identify(program);
  std::string misalignments;
  for (size_t position = 0; position < passing.size(); ++position) {
    if (passing[position].alignment < kGpuVectorBytes)
      misalignments += fmt::format(" {}@{}", position, passing[position].alignment);
  }
  std::vector<std::string> parameters;
  for (const Buffer& tensor : program.parameters) {
    const std::vector<int64_t> own = extents_of(tensor);
    parameters.push_back(std::string(name_of(tensor->type)) +
                         (own.empty() ? "" : fmt::format("[{}]", fmt::join(own, ", "))));
  }
  return {.computation = hexadecimal(identity.computation) + misalignments,
          .device = device_key(options.target, options.threads),
          .space = space_of(options),
          .structure = hexadecimal(identity.structure) + misalignments,
          .extents = fmt::format("{}", fmt::join(identity.extents, " ")),
          .kernel = fmt::format("{}({})", program.name, fmt::join(parameters, ", ")),
          .names = fmt::format("{}", fmt::join(identity.names, " ")),
          .release = TILEWRIGHT_VERSION};
}

std::string device_key(const Target& target, int threads) {
  // Only what stays the same from day to day: no free memory, and no driver's version.
  const GpuDescription& gpu = target.gpu;
  if (target.kind == TargetKind::Cuda) {
    return fmt::format("cuda{}: {}, {}, {}", target.simulated ? "+sim" : "", target.name, gpu.architecture(),
                       counted(gpu.multiprocessors, "multiprocessor"));
  }
  if (target.kind == TargetKind::Ascend) {
    // With or without `+sim`: the estimate is all that there is to go by.
    return fmt::format("ascend: {}, {}, {} bytes on each, estimated", target.ascend->chip,
                       counted(target.ascend->cores, "core"), fmt::join(target.ascend->memory_bytes, "+"));
  }
  const CpuDescription& cpu = target.cpu;
  const std::string cores = fmt::format("{}, {}-bit vectors, {} KiB L2", counted(threads, "thread"),
                                        8 * cpu.vector_bytes, cpu.l2_bytes >> 10U);
  if (target.kind != TargetKind::OpenCl)
    return fmt::format("cpu: {}, {}{}", target.name, cores, cpu.has("fma") ? ", fma" : "");
  const std::string units = fmt::format("{}, {}, {} KiB local", counted(gpu.multiprocessors, "unit"),
                                        counted(gpu.max_threads, "thread"), gpu.shared_bytes >> 10U);
  return fmt::format("opencl: {} on {}, {}", target.name, target.opencl->platform,
                     target.opencl->type == OpenClType::Cpu ? cores : units);
}

std::vector<double> logarithms_of_extents(const Record& record) {
  std::vector<double> logarithms;
  for (const std::string& extent : split_words(record.extents))
    logarithms.push_back(std::log2(std::max(static_cast<double>(std::strtoll(extent.c_str(), nullptr, 10)), 0.25)));
  return logarithms;
}

std::optional<double> distance_between(const Record& a, const Record& b) {
  const std::vector<double> ours = logarithms_of_extents(a);
  const std::vector<double> theirs = logarithms_of_extents(b);
  if (ours.size() != theirs.size()) return std::nullopt;
  double distance = 0;
  for (size_t i = 0; i < ours.size(); ++i) distance = std::max(distance, std::abs(ours[i] - theirs[i]));
  return distance;
}

}  // namespace tw
