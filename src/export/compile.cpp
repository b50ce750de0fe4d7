#include "export/compile.h"

#include "compile/gpu_passes.h"
#include "compile/tuned.h"

namespace tw {

ExportedFunction::Kernel compile_exported(const Program& program, const std::vector<GpuArgument>& passing,
                                          const CompileOptions& options, const RecordStore& records) {
  ExportedFunction::Kernel kernel{.checks = program.checks};
  compile_with_records(records, program, passing, options, [&](const Tuned& tuned) {
    if (options.target.kind == TargetKind::Cpu) {
      kernel.cpu = compile_for_cpu(tuned.program, tuned.options);
    } else {
      kernel.gpu = compile_for_gpu(tuned.program, passing, tuned.options);
    }
    kernel.is_tuned = !tuned.origin.empty();
  });
  return kernel;
}

}  // namespace tw
