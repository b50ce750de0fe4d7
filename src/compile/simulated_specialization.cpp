#include "compile/simulated_specialization.h"

#include <algorithm>

#include "runtime/float_mode.h"
#include "runtime/memory.h"
#include "runtime/run_plan.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Any number of these bytes is a NaN in each float type.
constexpr std::byte kPoison{0xFF};

class SimulatorLauncher final : public GpuLauncher {
 public:
  SimulatorLauncher(const SimulatedModule& module, const GpuPlan& plan, std::span<const SimulatedRegion> regions)
      : module_(module), plan_(plan), regions_(regions) {}

  void encode(const TensorMapShape& shape, std::byte* base, std::span<std::byte, kTensorMapBytes> encoded) override {
    encode_simulated_tensor_map(shape, base, encoded);
  }

  void launch(size_t position, std::span<void*> parameters) override {
    const GpuLaunch& launch = plan_.launches[position];
    module_.launch({.function = launch.function,
                    .blocks = launch.blocks,
                    .threads = launch.threads,
                    .shared_bytes = launch.shared_bytes,
                    .parameters = parameters,
                    .regions = regions_,
                    .seed = launches_++});
  }

 private:
  const SimulatedModule& module_;
  const GpuPlan& plan_;
  std::span<const SimulatedRegion> regions_;
  uint64_t launches_ = 0;
};

/// From the first byte of its lowest element to the last of its highest.
SimulatedRegion region_of(const Buffer& tensor, std::byte* origin) {
  SimulatedRegion region{.name = tensor->name, .begin = origin, .writable = tensor->role != BufferRole::Input};
  if (element_count(tensor) == 0) return region;
  const std::vector<int64_t> extents = extents_of(tensor);
  const std::vector<int64_t> strides = strides_of(tensor);
  region.bytes = static_cast<size_t>(bytes_of(tensor->type));
  for (size_t dimension = 0; dimension < extents.size(); ++dimension) {
    const int64_t reach = (extents[dimension] - 1) * strides[dimension] * bytes_of(tensor->type);
    region.begin += std::min<int64_t>(reach, 0);
    region.bytes += static_cast<size_t>(std::abs(reach));
  }
  return region;
}

}  // namespace

SimulatedSpecialization::SimulatedSpecialization(Module module, Program program, std::vector<GpuArgument> passing,
                                                 GpuCode code, const GpuDescription& gpu,
                                                 const std::string& cache_folder)
    : Specialization(std::move(module), std::move(program)),
      tensors_(tensors_of(this->program())),
      passing_(std::move(passing)),
      plan_(std::move(code.plan)),
      simulated_(code.image, gpu, cache_folder) {}

void SimulatedSpecialization::run(std::span<std::byte* const> data) const {
  std::vector<SimulatedRegion> regions;
  for (size_t position = 0; position < tensors_.size(); ++position) {
    if (passing_[position].by_value) continue;
    const SimulatedRegion& region = regions.emplace_back(region_of(tensors_[position], data[position]));
    if (tensors_[position]->role == BufferRole::Result) std::fill_n(region.begin, region.bytes, kPoison);
  }
  const Block block(saturating_add(plan_.scratch_bytes, kGpuScratchAlignment), "intermediate tensors");
  std::byte* scratch = block.data() + -reinterpret_cast<uintptr_t>(block.data()) % kGpuScratchAlignment;
  std::fill_n(scratch, plan_.scratch_bytes, kPoison);
  regions.push_back({"scratch memory", scratch, static_cast<size_t>(plan_.scratch_bytes), true});
  alignas(kGpuVectorBytes) GpuFailure failure;
  auto* failure_address = reinterpret_cast<std::byte*>(&failure);
  if (plan_.can_fail) regions.push_back({"the record of a failure", failure_address, sizeof failure, true});

  SimulatorLauncher launcher(simulated_, plan_, regions);
  const DefaultFloatMode float_mode;
  run_plan(plan_, {.arguments = data, .scratch = scratch, .failure = failure_address}, launcher);
  report(index_failure_of(failure));
}

}  // namespace tw
