#include "target/occupancy.h"

#include <algorithm>

#include "support/integer.h"

namespace tw {
namespace {

/// The register file is in four parts, and a warp's registers all lie in one.
constexpr int64_t kRegisterFileParts = 4;
constexpr int64_t kRegisterGranule = 8;

int64_t allocated_shared_bytes(const GpuDescription& gpu, int64_t bytes) {
  // From sm_80 the driver keeps 1 KiB of each block for itself.
  return gpu.capability >= 80 ? round_up(bytes + 1024, 128) : round_up(bytes, 256);
}

}  // namespace

int resident_blocks(const GpuDescription& gpu, const BlockNeeds& needs) {
  if (needs.threads > gpu.max_threads || needs.registers > kMostThreadRegisters ||
      needs.shared_bytes > gpu.shared_bytes) {
    return 0;
  }
  const int64_t warps = ceil_div(needs.threads, kWarpThreads);
  const int64_t warp_registers = kWarpThreads * round_up(std::max(needs.registers, 1), kRegisterGranule);
  const int64_t by_registers =
      kRegisterFileParts * (gpu.multiprocessor_registers / kRegisterFileParts / warp_registers) / warps;
  const int64_t by_shared =
      gpu.multiprocessor_shared_bytes / std::max<int64_t>(allocated_shared_bytes(gpu, needs.shared_bytes), 1);
  const int64_t by_threads = gpu.multiprocessor_threads / kWarpThreads / warps;
  return static_cast<int>(std::min({by_registers, by_shared, by_threads, int64_t{gpu.multiprocessor_blocks}}));
}

int register_budget(const GpuDescription& gpu, int threads, int blocks) {
  const int64_t warps_in_a_part = ceil_div(ceil_div(threads, kWarpThreads) * blocks, kRegisterFileParts);
  const int64_t registers = gpu.multiprocessor_registers / kRegisterFileParts / (warps_in_a_part * kWarpThreads);
  return static_cast<int>(std::min<int64_t>(registers / kRegisterGranule * kRegisterGranule, kMostThreadRegisters));
}

}  // namespace tw
