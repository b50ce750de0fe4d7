#include "sim/cuda/simulated_plan.h"

#include <algorithm>

#include "runtime/float_mode.h"
#include "runtime/memory.h"
#include "runtime/run_plan.h"
#include "support/integer.h"

namespace tw {
namespace {

class SimulatorLauncher final : public GpuLauncher {
 public:
  SimulatorLauncher(const SimulatedModule& module, const GpuPlan& plan, std::span<const SimulatedRegion> regions)
      : module_(module), plan_(plan), regions_(regions) {}

  void encode(const TensorMapShape& shape, std::byte* base, std::span<std::byte, kTensorMapBytes> encoded) override {
    encode_simulated_tensor_map(shape, base, encoded);
  }

  void launch(size_t position, std::span<void*> parameters) override {
    const GpuLaunch& launch = plan_.launches[position];
    module_.launch({.function = launch.function,
                    .blocks = launch.blocks,
                    .threads = launch.threads,
                    .shared_bytes = launch.shared_bytes,
                    .parameters = parameters,
                    .regions = regions_,
                    .seed = launches_++});
  }

 private:
  const SimulatedModule& module_;
  const GpuPlan& plan_;
  std::span<const SimulatedRegion> regions_;
  uint64_t launches_ = 0;
};

}  // namespace

SimulatedPlan::SimulatedPlan(GpuCode code, const GpuDescription& gpu, const std::string& cache_folder)
    : plan_(std::move(code.plan)), module_(code.image, gpu, cache_folder.empty() ? "" : cache_folder + "/simulator") {}

std::optional<IndexFailure> SimulatedPlan::run(std::span<std::byte* const> data,
                                               std::vector<SimulatedRegion> regions) const {
  const Block block(saturating_add(plan_.scratch_bytes, kGpuScratchAlignment), "intermediate tensors");
  std::byte* scratch = block.data() + -reinterpret_cast<uintptr_t>(block.data()) % kGpuScratchAlignment;
  std::fill_n(scratch, plan_.scratch_bytes, kPoison);
  regions.push_back({"scratch memory", scratch, static_cast<size_t>(plan_.scratch_bytes), true});
  alignas(kGpuVectorBytes) GpuFailure failure;
  auto* failure_address = reinterpret_cast<std::byte*>(&failure);
  if (plan_.can_fail) regions.push_back({"the record of a failure", failure_address, sizeof failure, true});

  SimulatorLauncher launcher(module_, plan_, regions);
  const DefaultFloatMode float_mode;
  run_plan(plan_, {.arguments = data, .scratch = scratch, .failure = failure_address}, launcher);
  return index_failure_of(failure);
}

}  // namespace tw
