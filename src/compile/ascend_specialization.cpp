#include "compile/ascend_specialization.h"

#include "expr/buffer_bytes.h"

namespace tw {

AscendSpecialization::AscendSpecialization(Module module, Program program, GpuCode code, const AscendDescription& chip,
                                           const std::string& cache_folder)
    : Specialization(std::move(module), std::move(program)),
      tensors_(tensors_of(this->program())),
      simulated_(std::move(code), chip, cache_folder) {}

CycleEstimate AscendSpecialization::run_and_estimate(std::span<std::byte* const> data) const {
  std::vector<AscendTensor> tensors;
  tensors.reserve(tensors_.size());
  for (const Buffer& tensor : tensors_) {
    tensors.push_back({.name = tensor->name,
                       .bytes = {data[tensors.size()], static_cast<size_t>(bytes_of(tensor))},
                       .element_bytes = bytes_of(tensor->type),
                       .is_read = tensor->role != BufferRole::Result,
                       .is_written = tensor->role != BufferRole::Input});
  }
  const AscendOutcome outcome = simulated_.run(tensors);
  report(outcome.failure);
  return outcome.estimate;
}

}  // namespace tw
