#pragma once

#include <string>
#include <vector>

#include "compile/specialization.h"
#include "sim/ascend/simulator.h"

namespace tw {

/// An Ascend's source on the simulator, which takes copies of dense tensors.
class AscendSpecialization final : public Specialization {
 public:
  AscendSpecialization(Module module, Program program, GpuCode code, const AscendDescription& chip,
                       const std::string& cache_folder);

  void run(std::span<std::byte* const> data) const override { static_cast<void>(run_and_estimate(data)); }
  [[nodiscard]] CycleEstimate run_and_estimate(std::span<std::byte* const> data) const;

 private:
  std::vector<Buffer> tensors_;
  SimulatedAscend simulated_;
};

}  // namespace tw
