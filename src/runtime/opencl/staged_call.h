#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/opencl/loaded_plan.h"
#include "runtime/transfer.h"

namespace tw::opencl {

/// A call whose tensors are in the host's memory, with the buffers that stand for them on the device.
class StagedCall {
 public:
  /// Copies what the kernel reads. Where `host` has the results too, the device uses what it can in place. Where it
  /// ends after the parameters, they are left as they are, and only `time` may be called.
  StagedCall(const LoadedPlan& plan, std::span<const Transfer> transfers, std::span<std::byte* const> host,
             bool has_results);

  /// Returns with what the kernel wrote in the host's memory, unless a subscript was out of range.
  [[nodiscard]] std::optional<IndexFailure> run() const;

  /// Runs from the first state of the `inout`s, and returns the seconds that the launches took by the device's clock.
  [[nodiscard]] double time() const;

 private:
  const LoadedPlan& plan_;
  std::span<const Transfer> transfers_;
  std::span<std::byte* const> host_;
  std::vector<std::optional<Memory>> memories_;  // none for what goes by value
  std::vector<std::byte*> arguments_;
};

}  // namespace tw::opencl
