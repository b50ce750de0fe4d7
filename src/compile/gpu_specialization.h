#pragma once

#include <vector>

#include "compile/gpu_passes.h"
#include "compile/specialization.h"
#include "runtime/cuda/staged_call.h"

namespace tw {

/// How each parameter, and then each result, gets to a device that has its own memory.
std::vector<Transfer> transfers_of(const Program& program, const std::vector<GpuArgument>& passing);
/// Only dense tensors are copied there.
void require_dense(const Program& program);

/// Code on a GPU that is present.
class GpuSpecialization final : public Specialization {
 public:
  GpuSpecialization(Module module, Program program, const std::vector<GpuArgument>& passing, GpuCode code, int ordinal);

  [[nodiscard]] const cuda::Device& device() const { return plan_.device(); }
  [[nodiscard]] const cuda::LoadedPlan& loaded() const { return plan_; }

  /// Copies the tensors, which must be dense, to the GPU and back.
  void run(std::span<std::byte* const> data) const override;

  /// As `run` for tensors in the GPU's memory, but it returns once `stream` has the work: see `LoadedPlan::enqueue`.
  void enqueue(std::span<std::byte* const> data, cuda::Stream stream) const;
  /// See `LoadedPlan::enqueue_in`.
  void enqueue_in(cuda::Address workspace, std::span<std::byte* const> data, cuda::Stream stream) const;

  /// Copies the parameters to the GPU for any number of timed calls.
  [[nodiscard]] cuda::StagedCall stage(std::span<std::byte* const> parameters) const;

 private:
  cuda::LoadedPlan plan_;
  std::vector<Transfer> transfers_;
};

}  // namespace tw
