#pragma once

#include <cstddef>
#include <span>

#include "target/gpu_plan.h"

namespace tw {

constexpr size_t kTensorMapBytes = 128;

/// What carries out the launches of a plan: a driver, or the simulator.
class GpuLauncher {
 public:
  virtual void encode(const TensorMapShape& shape, std::byte* base, std::span<std::byte, kTensorMapBytes> encoded) = 0;
  /// `position` is in `GpuPlan::launches`. `parameters` holds the address of each value.
  virtual void launch(size_t position, std::span<void*> parameters) = 0;

 protected:
  ~GpuLauncher() = default;
};

/// The addresses of one call, as the GPU sees them. Only an argument that goes by value is read by the host.
struct PlanMemory {
  std::span<std::byte* const> arguments;  // the parameters, then the results
  std::byte* scratch = nullptr;
  std::byte* failure = nullptr;
};

/// Issues the launches in their order.
void run_plan(const GpuPlan& plan, const PlanMemory& memory, GpuLauncher& launcher);

}  // namespace tw
