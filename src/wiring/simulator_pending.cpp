#include "sim/cuda/simulator.h"
#include "support/diagnostic.h"

namespace tw {

struct SimulatedModule::State {};

[[gnu::weak]] SimulatedModule::SimulatedModule(const std::string&, const GpuDescription&,
                                               const std::filesystem::path&) {
  fail(Code::Unsupported, "this build has no simulator");
}
[[gnu::weak]] SimulatedModule::~SimulatedModule() = default;
[[gnu::weak]] void SimulatedModule::launch(const SimulatedLaunch&) const {}
[[gnu::weak]] void encode_simulated_tensor_map(const TensorMapShape&, std::byte*, std::span<std::byte, 128>) {}

}  // namespace tw
