// Stands in for the rest of this folder in a build without LLVM.

#include "codegen/cpu/generate.h"
#include "codegen/cpu/loaded_code.h"
#include "support/diagnostic.h"

namespace tw {
namespace {

[[noreturn]] void fail_without_llvm() {
  fail(Code::Device, "this build of Tilewright has no LLVM, so it cannot generate code for a CPU", {},
       "use the target `cuda` or `interp`, or build with -DTILEWRIGHT_LLVM=ON");
}

}  // namespace

std::string generate_cpu(const LaneProgram& /*program*/, const CpuDescription& /*cpu*/, CpuOutput /*output*/) {
  fail_without_llvm();
}

struct LoadedCode::Image {};

LoadedCode::LoadedCode(std::string_view /*object*/) { fail_without_llvm(); }

LoadedCode::~LoadedCode() = default;

}  // namespace tw
