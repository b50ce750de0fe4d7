#pragma once

#include <gmock/gmock.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <deque>
#include <string>
#include <vector>

#include "sim/cuda/simulator.h"

namespace tw {

GpuDescription chip(int capability);

/// The parameters and the regions of a launch.
class Arguments {
 public:
  template <typename Value>
  Arguments& value(const Value& value) {
    std::memcpy(add().data(), static_cast<const void*>(&value), sizeof value);
    return *this;
  }
  template <typename Element>
  Arguments& input(const std::string& name, const std::vector<Element>& array) {
    return region(name, array.data(), array.size() * sizeof(Element), false).value(array.data());
  }
  template <typename Element>
  Arguments& output(const std::string& name, std::vector<Element>& array) {
    return region(name, array.data(), array.size() * sizeof(Element), true).value(array.data());
  }
  Arguments& region(const std::string& name, const void* begin, size_t bytes, bool writable);
  Arguments& map(const TensorMapShape& shape, const void* base);

  void launch(const SimulatedModule& module, SimulatedLaunch launch) const;
  /// The whole text of the `crash` error that the launch must end in.
  [[nodiscard]] std::string fault(const SimulatedModule& module, const SimulatedLaunch& launch) const;

 private:
  std::array<std::byte, 128>& add();

  std::deque<std::array<std::byte, 128>> values_;
  std::vector<void*> addresses_;
  std::vector<SimulatedRegion> regions_;
};

/// Matches text that has all the parts.
template <typename... Parts>
auto says(const Parts&... parts) {
  return testing::AllOf(testing::HasSubstr(parts)...);
}

}  // namespace tw
