#pragma once

#include <string>

#include "lower/gpu/gpu_program.h"
#include "target/gpu_plan.h"
#include "target/target.h"

namespace tw {

struct CudaSource {
  std::string text;  // needs no header
  GpuPlan plan;      // with a launch for each kernel, in their order
};

CudaSource generate_cuda(const GpuProgram& program, const GpuDescription& gpu);

}  // namespace tw
