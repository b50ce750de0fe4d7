#include "compile/simulated_specialization.h"

#include <algorithm>

#include "expr/buffer_bytes.h"
#include "runtime/view.h"

namespace tw {

SimulatedSpecialization::SimulatedSpecialization(Module module, Program program, std::vector<GpuArgument> passing,
                                                 GpuCode code, const GpuDescription& gpu,
                                                 const std::string& cache_folder)
    : Specialization(std::move(module), std::move(program)),
      tensors_(tensors_of(this->program())),
      passing_(std::move(passing)),
      simulated_(std::move(code), gpu, cache_folder) {}

void SimulatedSpecialization::run(std::span<std::byte* const> data) const {
  std::vector<SimulatedRegion> regions;
  for (size_t position = 0; position < tensors_.size(); ++position) {
    if (passing_[position].by_value) continue;
    const Buffer& tensor = tensors_[position];
    const std::span<std::byte> region =
        region_of({data[position], extents_of(tensor), byte_strides_of(tensor), bytes_of(tensor->type)});
    regions.push_back({tensor->name, region.data(), region.size(), tensor->role != BufferRole::Input});
    if (tensor->role == BufferRole::Result) std::ranges::fill(region, kPoison);
  }
  report(simulated_.run(data, std::move(regions)));
}

}  // namespace tw
