#include "compile/gpu_fit.h"

#include <fmt/core.h>

#include "schedule/gpu/contraction_search.h"
#include "schedule/gpu/online_tile.h"
#include "support/integer.h"
#include "target/occupancy.h"

namespace tw {
namespace {

constexpr int64_t kMostLocalBytes = int64_t{512} << 10;

int count_resident(const GpuKernel& kernel, const FunctionResources& resources, const GpuDescription& gpu) {
  return resident_blocks(
      gpu, {.threads = kernel.threads, .registers = resources.registers, .shared_bytes = kernel.shared_bytes});
}

}  // namespace

const TileOp* GpuFit::find_fused(const std::string& op_name) const {
  const TileOp* found = nullptr;
  for (const TileStatement& statement : fused_.body.statements) {
    for_each_op(statement, [&](const TileOp& op) { found = op.name == op_name ? &op : found; });
  }
  return found;
}

std::string GpuFit::default_tile(const std::string& op_name, bool is_online, int caution) const {
  if (is_online) {
    const std::optional<GpuTile> tile = default_online_tile(fused_, op_name, gpu_, options_.alignments, caution);
    return tile ? to_string(*tile) : "";
  }
  const TileOp* op = find_fused(op_name);
  const std::optional<Contraction> contraction =
      op != nullptr ? preview_contraction(*op, gpu_, fused_.allows_tf32, {.alignments = options_.alignments})
                    : std::nullopt;
  const std::optional<GpuTile> tile =
      contraction ? default_contraction_tile(*contraction, gpu_, caution) : std::nullopt;
  return tile ? to_string(*tile) : "";
}

void GpuFit::refuse_launch(const GpuKernel& kernel, const std::string& why, std::string hint) const {
  throw Error({.code = Code::Resources,
               .message = fmt::format("the launch of '{}' does not fit {}: {}", kernel.name, gpu_.architecture(), why),
               .hint = std::move(hint),
               .tile = default_tile(kernel.name, kernel.is_online)});
}

void GpuFit::require_room(const GpuKernel& kernel) const {
  if (kernel.shared_bytes <= gpu_.shared_bytes) return;
  refuse_launch(
      kernel,
      fmt::format("a block needs {} bytes of shared memory, and can have {}", kernel.shared_bytes, gpu_.shared_bytes),
      "split its operations further, so that what they cache is smaller");
}

void GpuFit::require_launchable(const GpuKernel& kernel, const FunctionResources& resources) const {
  if (count_resident(kernel, resources, gpu_) == 0) {
    refuse_launch(kernel,
                  fmt::format("each of {} threads has {} registers, and can have {}", kernel.threads,
                              resources.registers, register_budget(gpu_, kernel.threads)),
                  "use fewer threads in a block");
  }
  if (resources.stack_bytes > kMostLocalBytes) {
    refuse_launch(
        kernel,
        fmt::format("a thread needs {} bytes of local memory, and can have {}", resources.stack_bytes, kMostLocalBytes),
        "give each thread fewer points");
  }
  // With fewer, the warps that ask for more would wait for ever.
  ensure(resources.registers >= kernel.least_registers, "a kernel starts with too few registers to hand on");
}

LaunchReport GpuFit::describe(const GpuKernel& kernel, const FunctionResources& resources) const {
  const int resident = count_resident(kernel, resources, gpu_);
  return {
      .tensors = kernel.tensors,
      .threads = kernel.threads,
      .tasks = kernel.blocks,
      .registers = resources.registers,
      .shared_bytes = kernel.shared_bytes,
      .spill_bytes = resources.spill_bytes,
      .resident_blocks = resident,
      .occupancy = static_cast<double>(resident * round_up(kernel.threads, kWarpThreads)) / gpu_.multiprocessor_threads,
      .tile = kernel.tile ? to_string(*kernel.tile) : ""};
}

std::vector<std::string> GpuFit::advise(const GpuKernel& kernel, const FunctionResources& resources) const {
  std::vector<std::string> advice;
  const TileOp* op = kernel.tile && !kernel.is_online ? find_fused(kernel.name) : nullptr;
  const std::optional<Contraction> contraction =
      op != nullptr ? preview_contraction(*op, gpu_, fused_.allows_tf32, options_) : std::nullopt;
  if (contraction) {
    // The kernel's own tile has shrunk where the operands are smaller than the one that was asked for.
    const bool was_asked = options_.tile.shapes_contractions();
    advice = advise_on_tile(
        *contraction, was_asked ? plan_gpu_contraction(*contraction, gpu_, options_.tile).tile : *kernel.tile, gpu_);
  }
  if (resources.spill_bytes > 0) {
    const std::string better = kernel.tile ? default_tile(kernel.name, kernel.is_online, 1) : "";
    advice.push_back(fmt::format("'{}' spills {} bytes of each thread's {} registers to memory: {}", kernel.name,
                                 resources.spill_bytes, resources.registers,
                                 !better.empty() && better != to_string(*kernel.tile)
                                     ? "try --tile " + better
                                     : "use fewer threads, or give each fewer points"));
  }
  if (!resources.complaint.empty()) {
    advice.push_back(fmt::format("'{}' will be slow, as the assembler reports: {}", kernel.name, resources.complaint));
  }
  return advice;
}

}  // namespace tw
