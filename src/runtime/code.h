#pragma once

#include <string>

#include "runtime/cpu_abi.h"
#include "target/gpu_plan.h"

namespace tw {

// All that a call needs beside its tensors: what the cache keeps, and what a worker is sent.

struct CpuCode {
  std::string object;  // for `LoadedCode`
  ScratchSizes scratch;
};

struct GpuCode {
  std::string image;  // for the driver, or the source for the simulator
  GpuPlan plan;
};

}  // namespace tw
