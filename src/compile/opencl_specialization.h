#pragma once

#include <vector>

#include "compile/gpu_passes.h"
#include "compile/specialization.h"
#include "runtime/opencl/staged_call.h"

namespace tw {

/// Code on an OpenCL device that is present. Its tensors are dense.
class OpenClSpecialization final : public Specialization {
 public:
  OpenClSpecialization(Module module, Program program, const std::vector<GpuArgument>& passing, GpuCode code,
                       int ordinal);

  [[nodiscard]] const opencl::Device& device() const { return plan_.device(); }
  [[nodiscard]] const opencl::LoadedPlan& loaded() const { return plan_; }

  /// Copies the tensors to the device and back, unless it can use them where they lie.
  void run(std::span<std::byte* const> data) const override;

  /// As `run` for tensors in the device's memory, but it may return once the queue has the work: see
  /// `LoadedPlan::enqueue`.
  void enqueue(std::span<std::byte* const> data, double* seconds = nullptr) const;

  /// Copies the parameters to the device for any number of timed calls.
  [[nodiscard]] opencl::StagedCall stage(std::span<std::byte* const> parameters) const;

 private:
  opencl::LoadedPlan plan_;
  std::vector<Transfer> transfers_;
};

}  // namespace tw
