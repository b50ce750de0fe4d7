#pragma once

#include <string>
#include <vector>

#include "compile/kernel.h"
#include "sim/ascend/simulator.h"

namespace tw {

/// A kernel's source and plan for a chip, which a test may change, and zeros to run them on.
struct AscendCall {
  AscendCall(const std::string& text, const Signature& signature, int chip, const std::string& steps = "");

  [[nodiscard]] AscendOutcome run(const std::string& source, int chip, uint64_t seed = 0) const;

  GpuCode code;
  std::vector<Buffer> tensors;
};

}  // namespace tw
