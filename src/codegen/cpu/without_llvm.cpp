// Stands in for the rest of this folder in a build without LLVM.

#include "codegen/cpu/generate.h"
#include "support/diagnostic.h"

namespace tw {

std::string generate_cpu(const LaneProgram& /*program*/, const CpuDescription& /*cpu*/, CpuOutput /*output*/) {
  fail(Code::Device, "this build of Tilewright has no LLVM, so it cannot generate code for a CPU", {},
       "use the target `cuda` or `interp`, or build with -DTILEWRIGHT_LLVM=ON");
}

}  // namespace tw
