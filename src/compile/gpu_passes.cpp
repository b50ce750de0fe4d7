#include "compile/gpu_passes.h"

#include <algorithm>

#include "compile/fit_report.h"
#include "compile/gpu_planner.h"
#include "tile/print.h"

namespace tw {
namespace {

constexpr int kMostCaution = 2;

struct Attempt : GpuAttempt {
  CudaBinary binary;  // empty until it is assembled

  [[nodiscard]] const FunctionResources& resources(size_t kernel) const {
    return binary.functions.at(source.plan.launches[kernel].function);
  }

  [[nodiscard]] int64_t spill_bytes() const {
    int64_t bytes = 0;
    for (const auto& [name, function] : binary.functions) bytes += function.spill_bytes;
    return bytes;
  }
};

class GpuCompiler {
 public:
  GpuCompiler(const Program& program, const std::vector<GpuArgument>& passing, const CompileOptions& options)
      : options_(options), gpu_(options.target.gpu), planner_(program, passing, options), fit_(planner_.fit()) {}

  /// As far as source, for which no device's compiler is needed.
  [[nodiscard]] Attempt generate() const {
    Attempt attempt = schedule(0);
    lower(attempt);
    return attempt;
  }

  [[nodiscard]] Attempt schedule(int caution) const {
    GpuRecipeOptions recipes = planner_.recipes();
    recipes.caution = caution;
    return {planner_.schedule(recipes)};
  }

  /// Only the assembler knows how many registers code takes. Where it spills, the recipes try again with less.
  [[nodiscard]] Attempt build() const {
    Attempt best = generate();
    assemble(best);
    // The simulator runs the first attempt, so that is the one to report on.
    const bool may_retry = !options_.schedule && !options_.target.simulated;
    for (int caution = 1; may_retry && caution <= kMostCaution && best.spill_bytes() > 0; ++caution) {
      Attempt next = schedule(caution);
      if (to_string(next.schedule) == to_string(best.schedule)) continue;
      lower(next);
      assemble(next);
      if (next.spill_bytes() < best.spill_bytes()) best = std::move(next);
    }
    for (size_t i = 0; i < best.launches.kernels.size(); ++i)
      fit_.require_launchable(best.launches.kernels[i], best.resources(i));
    return best;
  }

  [[nodiscard]] FitReport report() const {
    const Attempt attempt = build();
    const std::vector<GpuKernel>& kernels = attempt.launches.kernels;
    FitReport report{.scratch = {.shared_bytes = attempt.source.plan.scratch_bytes}};
    for (size_t i = 0; i < kernels.size(); ++i) {
      report.launches.push_back(fit_.describe(kernels[i], attempt.resources(i)));
      std::ranges::move(fit_.advise(kernels[i], attempt.resources(i)), std::back_inserter(report.advice));
    }
    std::ranges::move(planner_.advise(attempt), std::back_inserter(report.advice));
    return report;
  }

 private:
  void lower(Attempt& attempt) const {
    planner_.lower(attempt);
    for (const GpuKernel& kernel : attempt.launches.kernels) fit_.require_room(kernel);
    attempt.source = generate_cuda(attempt.launches, gpu_);
  }

  /// A function that spills to leave room for other blocks is better off without them.
  void assemble(Attempt& attempt) const {
    attempt.binary = compile_cuda(attempt.source.text, gpu_);
    bool relaxed = false;
    for (size_t i = 0; i < attempt.launches.kernels.size() && !options_.target.simulated; ++i) {
      int& blocks = attempt.launches.kernels[i].least_resident_blocks;
      if (blocks == 1 || attempt.resources(i).spill_bytes == 0) continue;
      blocks /= 2;
      relaxed = true;
    }
    if (!relaxed) return;
    attempt.source = generate_cuda(attempt.launches, gpu_);
    assemble(attempt);
  }

  const CompileOptions& options_;
  const GpuDescription& gpu_;
  GpuPlanner planner_;
  const GpuFit& fit_;
};

bool has_nvrtc() {
  try {
    return !nvrtc_version().empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

GpuCode compile_for_gpu(const Program& program, const std::vector<GpuArgument>& passing,
                        const CompileOptions& options) {
  const GpuCompiler compiler(program, passing, options);
  Attempt attempt = options.target.simulated ? compiler.generate() : compiler.build();
  return {.image = std::move(options.target.simulated ? attempt.source.text : attempt.binary.image),
          .plan = std::move(attempt.source.plan)};
}

std::string emit_for_gpu(const Program& program, const std::vector<GpuArgument>& passing, const CompileOptions& options,
                         Stage stage) {
  const GpuCompiler compiler(program, passing, options);
  if (stage == Stage::Asm) return compiler.build().binary.ptx;
  // Someone who is writing a schedule needs to see its loops before it is whole.
  if (stage == Stage::Loops && options.schedule) return to_string(compiler.schedule(0).tiles);
  const Attempt attempt = !options.target.simulated && has_nvrtc() ? compiler.build() : compiler.generate();
  if (stage == Stage::Source) return attempt.source.text;
  return stage == Stage::Schedule ? to_string(attempt.schedule) : to_string(attempt.tiles);
}

FitReport report_gpu_fit(const Program& program, const std::vector<GpuArgument>& passing,
                         const CompileOptions& options) {
  FitReport report = GpuCompiler(program, passing, options).report();
  std::ranges::move(advise_on_checks(program), std::back_inserter(report.advice));
  return report;
}

}  // namespace tw
