#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/index_failure.h"
#include "runtime/opencl/built_source.h"
#include "target/gpu_plan.h"

namespace tw::opencl {

/// A plan with its code on one device. Any number of threads may run it at once.
///
/// A launch has `blocks` work-groups of `threads` work-items, in one dimension, and declares its own `__local` arrays.
/// The failure is a `__global` GpuFailure, in little-endian words.
class LoadedPlan {
 public:
  /// Fails with `resources` if the driver says that a launch could not run, so that none is tried.
  LoadedPlan(const Device& device, const std::string& source, GpuPlan plan);

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] const GpuPlan& plan() const { return plan_; }

  /// Gives the queue the work of one call. Each argument is a `Memory::handle`, or the address in the host's memory of
  /// one that goes by value. It waits only to learn whether a checked subscript was out of range, or to set `seconds`
  /// to the time that the launches took by the device's clock.
  [[nodiscard]] std::optional<IndexFailure> enqueue(std::span<std::byte* const> arguments,
                                                    double* seconds = nullptr) const;

 private:
  const Device& device_;
  GpuPlan plan_;
  std::shared_ptr<const BuiltSource> built_;
};

}  // namespace tw::opencl
