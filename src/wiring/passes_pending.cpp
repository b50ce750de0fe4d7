#include "compile/gpu_passes.h"

namespace tw {

[[gnu::weak]] GpuCode compile_for_gpu(const Program&, const std::vector<GpuArgument>&, const CompileOptions&) {
  fail(Code::Unsupported, "this build has no passes for a GPU");
}
[[gnu::weak]] std::string emit_for_gpu(const Program&, const std::vector<GpuArgument>&, const CompileOptions&, Stage) {
  fail(Code::Unsupported, "this build has no passes for a GPU");
}
[[gnu::weak]] FitReport report_gpu_fit(const Program&, const std::vector<GpuArgument>&, const CompileOptions&) {
  fail(Code::Unsupported, "this build has no passes for a GPU");
}

}  // namespace tw
