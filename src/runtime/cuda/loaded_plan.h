#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/cuda/device.h"
#include "runtime/index_failure.h"
#include "target/gpu_plan.h"

namespace tw::cuda {

/// Events to record just before the first launch of a call, and just after its last.
struct Marks {
  Event start = nullptr;
  Event end = nullptr;
};

/// A plan with its code on one GPU. Any number of threads may run it at once.
class LoadedPlan {
 public:
  /// Fails with `resources` if the driver says that a launch could not run, so that none is tried.
  LoadedPlan(const Device& device, const std::string& image, GpuPlan plan);

  [[nodiscard]] const Device& device() const { return device_; }
  [[nodiscard]] const GpuPlan& plan() const { return plan_; }
  /// What a call needs beside its arguments.
  [[nodiscard]] int64_t workspace_bytes() const;

  /// Gives `stream` the work of one call. It waits only to learn whether a checked subscript was out of range, and
  /// not even then while the stream is being captured.
  [[nodiscard]] std::optional<IndexFailure> enqueue(std::span<std::byte* const> arguments, Stream stream,
                                                    const Marks* marks = nullptr) const;
  /// The same in the caller's `workspace`, which is aligned as a StreamBlock is. It is called in a DeviceScope.
  [[nodiscard]] std::optional<IndexFailure> enqueue_in(Address workspace, std::span<std::byte* const> arguments,
                                                       Stream stream, const Marks* marks = nullptr) const;

 private:
  const Device& device_;
  GpuPlan plan_;
  std::vector<Function> functions_;  // one for each launch
};

}  // namespace tw::cuda
