#include <fmt/core.h>

#include "compile/kernel.h"
#include "target/process_limits.h"
#include "tile/gpu_tile.h"

namespace tw {
namespace {

void check_tile(const KernelOptions& options, const Target& target) {
  if (!options.tile) return;
  parse_tile_request(*options.tile);
  if (options.schedule) {
    fail(Code::Schedule, "a tile is shorthand for a schedule, so the two cannot be given together", {},
         "keep one; `tilewright emit --tile ... --stage schedule` prints the steps that a tile means");
  }
  if (target.kind != TargetKind::Cuda && target.kind != TargetKind::OpenCl) {
    fail(Code::Unsupported, fmt::format("a tile divides work on a GPU, and the target is '{}'", target.spelling), {},
         "leave the tile out, or choose a target such as cuda, cuda:sm_80 or opencl");
  }
}

}  // namespace

CompileOptions compile_options(KernelOptions options, Target target) {
  check_tile(options, target);
  const int threads = options.threads.value_or(target.cpu.cores);
  if (threads < 1 || threads > kMaxThreads) {
    fail(Code::Limit, fmt::format("the number of threads must be from 1 to {}, not {}", kMaxThreads, threads), {},
         "leave it out to use every core");
  }
  if (options.schedule && target.kind == TargetKind::Interpreter) {
    fail(Code::Unsupported, "the interpreter runs a kernel as it is written, and takes no schedule", {},
         "leave the schedule out, or use the target 'cpu'");
  }
  // A lower precision is a permission, and only a GPU has a use for it.
  const Precision precision = target.kind == TargetKind::Cuda ? options.precision : Precision::Full;
  return {std::move(target), threads, std::move(options.schedule), std::move(options.tile), precision};
}

std::optional<Precision> parse_precision(std::string_view name) {
  if (name == "f32") return Precision::Full;
  return name == "tf32" ? std::optional(Precision::Tf32) : std::nullopt;
}

}  // namespace tw
