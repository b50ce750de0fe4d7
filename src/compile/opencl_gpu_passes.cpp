#include "compile/opencl_gpu_passes.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "codegen/opencl/generate.h"
#include "codegen/opencl/library.h"
#include "compile/fit_report.h"
#include "compile/gpu_planner.h"
#include "compile/opencl_fit.h"
#include "expr/buffer_bytes.h"
#include "runtime/opencl/build_log.h"
#include "runtime/opencl/built_source.h"
#include "tile/block_size.h"
#include "tile/print.h"

namespace tw {
namespace {

/// A driver for CPUs keeps the private arrays of a whole work-group on one stack, and does not check that they fit.
constexpr int64_t kMostPrivateBytes = 4 << 20;
/// Before blocks get smaller than this, the recipes do without what they keep in local memory.
constexpr int kFewestStagingThreads = 64;

constexpr const char* kLocalMemoryHint =
    "use fewer threads, or split its operations further, so that what they cache is smaller";

/// Why a launch would fail.
struct Misfit {
  Diagnostic refusal;
  int threads = 0;        // with which it might not; 0 if fewer would be no help
  bool is_limit = false;  // no more than those will do, whatever else changes
  bool is_asked = false;  // the caller chose its threads
};

class OpenClCompiler {
 public:
  OpenClCompiler(const Program& program, const std::vector<GpuArgument>& passing, const CompileOptions& options)
      : options_(options), target_(options.target), planner_(program, passing, options), first_(planner_.recipes()) {
    first_.most_threads = std::min(first_.most_threads, target_.gpu.max_threads);
    first_.has_wide_atomics = target_.opencl->has(opencl::kWideAtomics);
  }

  [[nodiscard]] TileProgram loops_as_written() const { return planner_.schedule(first_).tiles; }

  /// Tries the recipes with less and less, until every launch fits.
  [[nodiscard]] GpuAttempt settle() const {
    GpuRecipeOptions recipes = first_;
    int thread_limit = recipes.most_threads;
    std::optional<Misfit> misfit;
    while (true) {
      try {
        GpuAttempt attempt = planner_.schedule(recipes);
        std::optional<Misfit> found = complete(attempt);
        if (!found) return attempt;
        misfit = std::move(found);
      } catch (const Error& error) {
        if (error.code() != Code::Resources) throw;
        // A tile that fails under limits of our own choosing is refused for what made us choose them.
        if (!misfit || !options_.tile) misfit = {.refusal = error.diagnostic()};
        misfit->is_asked = options_.schedule || options_.tile;
      }
      if (misfit->is_limit) thread_limit = std::min(thread_limit, misfit->threads);
      if (misfit->is_asked || !retreat(recipes, *misfit, thread_limit)) throw Error(std::move(misfit->refusal));
    }
  }

  [[nodiscard]] FitReport report() const {
    const GpuAttempt attempt = settle();
    FitReport report{.scratch = {.shared_bytes = attempt.source.plan.scratch_bytes}};
    for (const GpuKernel& kernel : attempt.launches.kernels) {
      report.launches.push_back({.tensors = kernel.tensors,
                                 .threads = kernel.threads,
                                 .tasks = kernel.blocks,
                                 .shared_bytes = kernel.shared_bytes,
                                 .tile = kernel.tile ? to_string(*kernel.tile) : ""});
      if (options_.schedule || options_.tile)
        std::ranges::move(planner_.fit().advise(kernel, {}), std::back_inserter(report.advice));
    }
    std::ranges::move(planner_.advise(attempt), std::back_inserter(report.advice));
    return report;
  }

 private:
  /// Gives false if there is nothing left to give up.
  static bool retreat(GpuRecipeOptions& recipes, const Misfit& misfit, int thread_limit) {
    const int fewer = std::min(misfit.threads, recipes.most_threads - 1);
    if (fewer >= (recipes.stages_data && !misfit.is_limit ? kFewestStagingThreads : 1)) {
      recipes.most_threads = fewer;
      return true;
    }
    recipes.most_threads = thread_limit;
    return std::exchange(recipes.fuses_online, false) || std::exchange(recipes.stages_data, false);
  }

  /// Our own figures come first, since a driver may abort the process on what does not fit.
  [[nodiscard]] std::optional<Misfit> complete(GpuAttempt& attempt) const {
    planner_.lower(attempt);
    const std::vector<GpuKernel>& kernels = attempt.launches.kernels;
    for (const GpuKernel& kernel : kernels) {
      opencl::FunctionLimits own{.max_threads = target_.gpu.max_threads, .shared_bytes = kernel.shared_bytes};
      for (const Buffer& array : kernel.registers) own.private_bytes += bytes_of(array);
      if (std::optional<Misfit> misfit = judge(kernel, own)) return misfit;
    }
    attempt.source = generate_opencl(attempt.launches, *target_.opencl);
    if (target_.ordinal < 0 || kernels.empty()) return std::nullopt;
    std::shared_ptr<const opencl::BuiltSource> built;
    try {
      built = opencl::build(opencl::open_device(target_.ordinal), attempt.source.text);
    } catch (const Error& error) {
      if (!opencl::blames_local_memory(error.diagnostic().notes)) throw;
      return refuse_largest(kernels, error.diagnostic().notes);
    }
    for (size_t i = 0; i < kernels.size(); ++i) {
      const opencl::FunctionLimits limits = opencl::limits_of(*built, attempt.source.plan.launches[i].function);
      if (std::optional<Misfit> misfit = judge(kernels[i], limits)) return misfit;
    }
    return std::nullopt;
  }

  /// A driver may keep some local memory for itself, and tell of it only by failing a build.
  [[nodiscard]] Misfit refuse_largest(const std::vector<GpuKernel>& kernels, std::vector<std::string> log) const {
    const GpuKernel& kernel = *std::ranges::max_element(kernels, {}, &GpuKernel::shared_bytes);
    Misfit misfit = refuse(kernel, kernel.threads / 2,
                           fmt::format("a work-group needs {} bytes of local memory, and the driver's compiler leaves "
                                       "it less, of the device's {}",
                                       kernel.shared_bytes, target_.gpu.shared_bytes),
                           kLocalMemoryHint);
    misfit.refusal.notes = std::move(log);
    return misfit;
  }

  [[nodiscard]] std::optional<Misfit> judge(const GpuKernel& kernel, const opencl::FunctionLimits& limits) const {
    if (kernel.threads > limits.max_threads) {
      Misfit misfit = refuse(kernel, limits.max_threads,
                             fmt::format("a work-group has {} threads, and the built kernel's limit is {}, of the "
                                         "device's {}",
                                         kernel.threads, limits.max_threads, target_.gpu.max_threads),
                             "use fewer threads in a work-group");
      misfit.is_limit = true;
      return misfit;
    }
    if (limits.shared_bytes > target_.gpu.shared_bytes) {
      return refuse(kernel, kernel.threads / 2,
                    fmt::format("a work-group needs {} bytes of local memory, and can have {}", limits.shared_bytes,
                                target_.gpu.shared_bytes),
                    kLocalMemoryHint);
    }
    if (limits.private_bytes > kMostPrivateBytes / kernel.threads) {
      return refuse(kernel, static_cast<int>(kMostPrivateBytes / limits.private_bytes),
                    fmt::format("each of {} threads needs {} bytes of private memory, and together they can have {}",
                                kernel.threads, limits.private_bytes, kMostPrivateBytes),
                    "use fewer threads, or give each fewer points");
    }
    return std::nullopt;
  }

  [[nodiscard]] Misfit refuse(const GpuKernel& kernel, int threads, const std::string& why, std::string hint) const {
    const TileRequest& request = first_.tile;
    const bool has_asked_threads =
        !request.threads.empty() && kernel.threads == checked_block_size("the tile", request.threads, target_.gpu);
    GpuDescription smaller = target_.gpu;
    smaller.max_threads = std::max(threads, 1);
    std::string tile = GpuFit(planner_.fused(), smaller, first_).default_tile(kernel.name, false);
    if (has_asked_threads || tile.empty())
      tile = fitting_threads(has_asked_threads ? request.threads : std::vector<int64_t>{kernel.threads},
                             smaller.max_threads);
    return {.refusal = {.code = Code::Resources,
                        .message =
                            fmt::format("the launch of '{}' does not fit '{}': {}", kernel.name, target_.spelling, why),
                        .hint = std::move(hint),
                        .tile = std::move(tile)},
            .threads = threads,
            .is_asked = options_.schedule || has_asked_threads || (kernel.tile && request.block && request.warp)};
  }

  const CompileOptions& options_;
  const Target& target_;
  GpuPlanner planner_;
  GpuRecipeOptions first_;
};

}  // namespace

GpuCode compile_for_opencl_gpu(const Program& program, const std::vector<GpuArgument>& passing,
                               const CompileOptions& options) {
  GpuSource source = OpenClCompiler(program, passing, options).settle().source;
  return {.image = std::move(source.text), .plan = std::move(source.plan)};
}

std::string emit_for_opencl_gpu(const Program& program, const std::vector<GpuArgument>& passing,
                                const CompileOptions& options, Stage stage) {
  const OpenClCompiler compiler(program, passing, options);
  if (stage == Stage::Asm) return assemble_opencl(compiler.settle().source.text, options.target);
  // Someone who is writing a schedule needs to see its loops before it is whole.
  if (stage == Stage::Loops && options.schedule) return to_string(compiler.loops_as_written());
  const GpuAttempt attempt = compiler.settle();
  if (stage == Stage::Source) return attempt.source.text;
  return stage == Stage::Schedule ? to_string(attempt.schedule) : to_string(attempt.tiles);
}

FitReport report_opencl_gpu_fit(const Program& program, const std::vector<GpuArgument>& passing,
                                const CompileOptions& options) {
  FitReport report = OpenClCompiler(program, passing, options).report();
  std::ranges::move(advise_on_checks(program), std::back_inserter(report.advice));
  return report;
}

}  // namespace tw
