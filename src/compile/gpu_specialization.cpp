#include "compile/gpu_specialization.h"

#include "expr/buffer_bytes.h"

namespace tw {

std::vector<Transfer> transfers_of(const Program& program, const std::vector<GpuArgument>& passing) {
  std::vector<Transfer> transfers;
  transfers.reserve(passing.size());
  for (const Buffer& tensor : tensors_of(program)) {
    transfers.push_back({.bytes = bytes_of(tensor),
                         .by_value = passing[transfers.size()].by_value,
                         .read = tensor->role != BufferRole::Result,
                         .written = tensor->role != BufferRole::Input});
  }
  return transfers;
}

void require_dense(const Program& program) {
  for (const Buffer& parameter : program.parameters) {
    ensure(parameter->strides.empty(), "only dense tensors are copied to a device");
  }
}

GpuSpecialization::GpuSpecialization(Module module, Program program, const std::vector<GpuArgument>& passing,
                                     GpuCode code, int ordinal)
    : Specialization(std::move(module), std::move(program)),
      plan_(cuda::open_device(ordinal), code.image, std::move(code.plan)),
      transfers_(transfers_of(this->program(), passing)) {}

void GpuSpecialization::run(std::span<std::byte* const> data) const {
  const cuda::StagedCall call = stage(data);
  report(call.run());
  call.download();
}

void GpuSpecialization::enqueue(std::span<std::byte* const> data, cuda::Stream stream) const {
  report(plan_.enqueue(data, stream));
}

void GpuSpecialization::enqueue_in(cuda::Address workspace, std::span<std::byte* const> data,
                                   cuda::Stream stream) const {
  report(plan_.enqueue_in(workspace, data, stream));
}

cuda::StagedCall GpuSpecialization::stage(std::span<std::byte* const> parameters) const {
  require_dense(program());
  return {plan_, transfers_, parameters};
}

}  // namespace tw
