#include "harness.h"

#include "../helpers.h"

namespace tw {

GpuDescription chip(int capability) { return {.capability = capability, .shared_bytes = 232448}; }

std::array<std::byte, 128>& Arguments::add() {
  addresses_.push_back(values_.emplace_back().data());
  return values_.back();
}

Arguments& Arguments::region(const std::string& name, const void* begin, size_t bytes, bool writable) {
  regions_.push_back({name, static_cast<std::byte*>(const_cast<void*>(begin)), bytes, writable});
  return *this;
}

Arguments& Arguments::map(const TensorMapShape& shape, const void* base) {
  encode_simulated_tensor_map(shape, static_cast<std::byte*>(const_cast<void*>(base)), add());
  return *this;
}

void Arguments::launch(const SimulatedModule& module, SimulatedLaunch launch) const {
  launch.parameters = addresses_;
  launch.regions = regions_;
  module.launch(launch);
}

std::string Arguments::fault(const SimulatedModule& module, const SimulatedLaunch& launch) const {
  const Diagnostic diagnostic = failure_of([&] { this->launch(module, launch); });
  EXPECT_EQ(diagnostic.code, Code::Crash);
  return render(diagnostic);
}

}  // namespace tw
