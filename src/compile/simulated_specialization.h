#pragma once

#include <string>
#include <vector>

#include "compile/gpu_passes.h"
#include "compile/specialization.h"
#include "sim/cuda/simulated_plan.h"

namespace tw {

/// A GPU's source on the simulator, which takes the host's tensors where they lie.
class SimulatedSpecialization final : public Specialization {
 public:
  SimulatedSpecialization(Module module, Program program, std::vector<GpuArgument> passing, GpuCode code,
                          const GpuDescription& gpu, const std::string& cache_folder);

  [[nodiscard]] const GpuPlan& plan() const { return simulated_.plan(); }
  [[nodiscard]] int64_t scratch_bytes() const override { return plan().scratch_bytes; }
  void run(std::span<std::byte* const> data) const override;

 private:
  std::vector<Buffer> tensors_;
  std::vector<GpuArgument> passing_;
  SimulatedPlan simulated_;
};

}  // namespace tw
