#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/cuda/loaded_plan.h"
#include "runtime/transfer.h"

namespace tw::cuda {

/// A call whose tensors are in the host's memory, with their copies on the GPU. It stays on the thread that made it.
class StagedCall {
 public:
  /// Copies what the kernel reads. `host` may end after the parameters, if `download` is not called.
  StagedCall(const LoadedPlan& plan, std::span<const Transfer> transfers, std::span<std::byte* const> host);

  [[nodiscard]] std::optional<IndexFailure> run() const;
  /// Copies back what the kernel wrote, and waits for that.
  void download() const;

  /// Runs from the first state of the `inout`s, and returns the seconds that the launches took by the GPU's clock.
  [[nodiscard]] double time() const;

 private:
  void upload(size_t position) const;

  const LoadedPlan& plan_;
  const Device& device_;
  DeviceScope scope_;
  std::span<const Transfer> transfers_;
  std::span<std::byte* const> host_;
  std::vector<StreamBlock> blocks_;
  std::vector<std::byte*> arguments_;
};

}  // namespace tw::cuda
