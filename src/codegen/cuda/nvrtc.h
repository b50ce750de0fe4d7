#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "target/target.h"

namespace tw {

/// What the device's assembler reports of one function.
struct FunctionResources {
  int registers = 0;
  int64_t spill_bytes = 0;  // stored
  int64_t stack_bytes = 0;  // of local memory, spills included
  std::string complaint;    // its words, if it serialised `wgmma`, added a fence or ignored `setmaxnreg`
};

struct CudaBinary {
  std::string ptx;
  std::string image;  // for `cuModuleLoadData`
  std::map<std::string, FunctionResources> functions;
};

/// Loads NVRTC at its first call. Fails with `device`, saying what to install, when there is none that knows the chip.
CudaBinary compile_cuda(const std::string& source, const GpuDescription& gpu);

/// NVRTC's version, on which compiled code depends. Fails as `compile_cuda` does.
std::string nvrtc_version();

}  // namespace tw
