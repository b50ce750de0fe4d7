#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/code.h"
#include "runtime/index_failure.h"
#include "sim/cuda/simulator.h"

namespace tw {

/// Any number of these bytes is a NaN in each float type.
constexpr std::byte kPoison{0xFF};

/// A GPU's plan on the simulator, which takes the host's tensors where they lie.
class SimulatedPlan {
 public:
  /// `cache_folder` is that of compiled code, or empty.
  SimulatedPlan(GpuCode code, const GpuDescription& gpu, const std::string& cache_folder);

  [[nodiscard]] const GpuPlan& plan() const { return plan_; }
  /// `regions` are those of the tensors that do not go by value.
  [[nodiscard]] std::optional<IndexFailure> run(std::span<std::byte* const> data,
                                                std::vector<SimulatedRegion> regions) const;

 private:
  GpuPlan plan_;
  SimulatedModule module_;
};

}  // namespace tw
