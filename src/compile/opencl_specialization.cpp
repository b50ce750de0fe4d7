#include "compile/opencl_specialization.h"

#include "compile/gpu_specialization.h"

namespace tw {

OpenClSpecialization::OpenClSpecialization(Module module, Program program, const std::vector<GpuArgument>& passing,
                                           GpuCode code, int ordinal)
    : Specialization(std::move(module), std::move(program)),
      plan_(opencl::open_device(ordinal), code.image, std::move(code.plan)),
      transfers_(transfers_of(this->program(), passing)) {}

void OpenClSpecialization::run(std::span<std::byte* const> data) const {
  require_dense(program());
  report(opencl::StagedCall(plan_, transfers_, data, true).run());
}

void OpenClSpecialization::enqueue(std::span<std::byte* const> data, double* seconds) const {
  report(plan_.enqueue(data, seconds));
}

opencl::StagedCall OpenClSpecialization::stage(std::span<std::byte* const> parameters) const {
  require_dense(program());
  return {plan_, transfers_, parameters, false};
}

}  // namespace tw
