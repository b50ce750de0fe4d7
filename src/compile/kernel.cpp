#include "compile/kernel.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <mutex>

#include "codegen/cpu/loaded_code.h"
#include "codegen/cuda/nvrtc.h"
#include "compile/build_identity.h"
#include "compile/common_passes.h"
#include "compile/gpu_specialization.h"
#include "compile/opencl_passes.h"
#include "compile/opencl_specialization.h"
#include "compile/signature.h"
#include "compile/simulated_specialization.h"
#include "compile/stored_code.h"
#include "program/interpreter.h"
#include "runtime/cpu_call.h"
#include "schedule/template.h"
#include "support/disk_cache.h"
#include "support/fork.h"
#include "support/large_stack.h"
#include "support/lru_cache.h"
#include "target/devices.h"
#include "target/gpus.h"
#include "target/opencl_devices.h"
#include "target/process_limits.h"
#include "tile/gpu_tile.h"

namespace tw {
namespace {

using Clock = std::chrono::steady_clock;

class Interpreted final : public Specialization {
 public:
  Interpreted(Module module, Program program) : Specialization(std::move(module), std::move(program)) {}

  void run(std::span<std::byte* const> data) const override {
    run_on_large_stack([&] { with_source(source(), [&] { interpret(program(), data); }); });
  }
};

class Compiled final : public Specialization {
 public:
  Compiled(Module module, Program program, const CpuCode& code, Parallelism parallelism)
      : Specialization(std::move(module), std::move(program)),
        code_(code.object),
        scratch_(code.scratch),
        parallelism_(parallelism) {}

  [[nodiscard]] int64_t scratch_bytes() const override { return total_scratch_bytes(scratch_, parallelism_.threads); }

  void run(std::span<std::byte* const> data) const override {
    report(call_cpu(code_.entry(), data, scratch_, parallelism_));
  }

 private:
  LoadedCode code_;
  ScratchSizes scratch_;
  Parallelism parallelism_;
};

void check_tile(const KernelOptions& options, const Target& target) {
  if (!options.tile) return;
  parse_tile_request(*options.tile);
  if (options.schedule) {
    fail(Code::Schedule, "a tile is shorthand for a schedule, so the two cannot be given together", {},
         "keep one; `tilewright emit --tile ... --stage schedule` prints the steps that a tile means");
  }
  if (target.kind != TargetKind::Cuda && target.kind != TargetKind::OpenCl) {
    fail(Code::Unsupported, fmt::format("a tile divides work on a GPU, and the target is '{}'", target.spelling), {},
         "leave the tile out, or choose a target such as cuda, cuda:sm_80 or opencl");
  }
}

CompileOptions compile_options(KernelOptions& options) {
  Target target = find_target(options.target);
  if (options.gpu) target = place_on_gpu(target, *options.gpu);
  check_tile(options, target);
  const int threads = options.threads.value_or(target.cpu.cores);
  if (threads < 1 || threads > kMaxThreads) {
    fail(Code::Limit, fmt::format("the number of threads must be from 1 to {}, not {}", kMaxThreads, threads), {},
         "leave it out to use every core");
  }
  if (options.schedule && target.kind == TargetKind::Interpreter) {
    fail(Code::Unsupported, "the interpreter runs a kernel as it is written, and takes no schedule", {},
         "leave the schedule out, or use the target 'cpu'");
  }
  // A lower precision is a permission, and only a GPU has a use for it.
  const Precision precision = target.kind == TargetKind::Cuda ? options.precision : Precision::Full;
  return {std::move(target), threads, std::move(options.schedule), std::move(options.tile), precision};
}

}  // namespace

std::optional<Precision> parse_precision(std::string_view name) {
  if (name == "f32") return Precision::Full;
  return name == "tf32" ? std::optional(Precision::Tf32) : std::nullopt;
}

struct Kernel::State {
  State(SourceFile source, KernelOptions& given)
      : module(parse_module(std::move(source))),
        declaration(module.find_kernel(given.kernel)),
        options(compile_options(given)),
        parallelism{.cores = usable_cores()},
        disk_cache(DiskCache::default_folder(), build_identity()) {
    check_kernel(module, declaration);
    // A described machine's cores shape the code, but only a caller's own request runs more threads than there are.
    parallelism.threads = given.threads.value_or(std::min(options.threads, parallelism.cores));
  }

  /// Runs a part of the compiler.
  template <typename Action>
  auto compiling(const Action& action) const {
    return on_large_stack([&] {
      const ForkDelay delay;
      return with_source(module.source(), action);
    });
  }

  [[nodiscard]] bool is_for_gpu() const { return options.target.kind == TargetKind::Cuda; }
  [[nodiscard]] bool is_for_opencl() const { return options.target.kind == TargetKind::OpenCl; }

  [[nodiscard]] Program program(const ResolvedSignature& signature) const {
    Program specialised =
        tw::specialize(elaborate(module, declaration, signature.types), signature.layouts, signature.sizes);
    specialised.precision = options.precision;
    return specialised;
  }

  [[nodiscard]] ResolvedSignature resolve_for_code(const Signature& signature) const {
    if (options.target.kind == TargetKind::Interpreter) {
      fail(Code::Unsupported, "the interpreter generates no code", {}, "use the target 'cpu'");
    }
    return resolve(declaration, signature);
  }

  /// What shapes the code beside the target's description.
  [[nodiscard]] std::string toolchain() const {
    // The limits of a built kernel are the real device's, whichever one is described.
    if (is_for_opencl()) return std::to_string(options.threads) + to_json(choose_opencl_device(options.target));
    if (!is_for_gpu()) return std::to_string(options.threads);
    return options.target.simulated ? "simulator" : "NVRTC " + nvrtc_version();
  }

  /// Everything that the code depends on, each part with its length so that none can pass for another.
  [[nodiscard]] std::string disk_key(const std::string& signature_key) const {
    Target target = options.target;
    target.spelling = target.name = "";
    std::string key;
    for (const std::string& part : {declaration.name, signature_key, to_json(target), toolchain(),
                                    options.schedule ? "+" + options.schedule->text : "", options.tile.value_or(""),
                                    std::to_string(static_cast<int>(options.precision)), module.source().text}) {
      key += fmt::format("{}:{}", part.size(), part);
    }
    return key;
  }

  template <typename Compile>
  [[nodiscard]] auto load_or_compile(const std::string& signature_key, const Compile& compile) const {
    const std::string key = disk_key(signature_key);
    decltype(compile()) code;
    if (const std::optional<std::string> stored = disk_cache.load(key)) {
      from_bytes(*stored, code);
    } else {
      code = compile();
      disk_cache.store(key, to_bytes(code));
    }
    return code;
  }

  [[nodiscard]] std::unique_ptr<Specialization> build_for_gpu(Program specialised,
                                                              const std::vector<GpuArgument>& passing,
                                                              const std::string& key) const {
    GpuCode code = load_or_compile(key, [&] { return compile_for_gpu(specialised, passing, options); });
    if (!options.target.simulated) {
      return std::make_unique<GpuSpecialization>(module, std::move(specialised), passing, std::move(code),
                                                 choose_gpu(options.target));
    }
    const std::string& folder = disk_cache.folder();
    return std::make_unique<SimulatedSpecialization>(module, std::move(specialised), passing, std::move(code),
                                                     options.target.gpu, folder.empty() ? "" : folder + "/simulator");
  }

  [[nodiscard]] std::unique_ptr<Specialization> build_for_opencl(Program specialised,
                                                                 const std::vector<GpuArgument>& passing,
                                                                 const std::string& key) const {
    CompileOptions placed = options;
    placed.target.ordinal = choose_opencl_device(options.target).ordinal;
    GpuCode code = load_or_compile(key, [&] { return compile_for_opencl(specialised, passing, placed); });
    return std::make_unique<OpenClSpecialization>(module, std::move(specialised), passing, std::move(code),
                                                  placed.target.ordinal);
  }

  [[nodiscard]] std::unique_ptr<Specialization> build(const ResolvedSignature& signature,
                                                      const std::string& key) const {
    require_runnable(options.target);
    Program specialised = program(signature);
    if (options.target.kind == TargetKind::Interpreter)
      return std::make_unique<Interpreted>(module, std::move(specialised));
    if (is_for_gpu()) return build_for_gpu(std::move(specialised), signature.passing, key);
    if (is_for_opencl()) return build_for_opencl(std::move(specialised), signature.passing, key);
    const CpuCode code = load_or_compile(key, [&] { return compile_for_cpu(specialised, options); });
    return std::make_unique<Compiled>(module, std::move(specialised), code, parallelism);
  }

  std::shared_ptr<const Specialization> find(const std::string& key) {
    const auto lock = lock_process_state();
    return specializations.find(key);
  }

  void remember(const std::string& key, std::shared_ptr<const Specialization> specialization) {
    std::shared_ptr<const Specialization> displaced;  // dropped after the lock
    const auto lock = lock_process_state();
    displaced = specializations.insert(key, std::move(specialization));
  }

  Module module;
  const KernelSignature& declaration;
  CompileOptions options;
  Parallelism parallelism;
  DiskCache disk_cache;
  LruCache<Specialization> specializations{kKeptSpecializations};
  std::mutex build_mutex;  // so that threads which make the same first call compile once
};

Kernel::Kernel(SourceFile source, KernelOptions options)
    : state_(on_large_stack([&] {
        const ForkDelay delay;
        return std::make_unique<State>(std::move(source), options);
      })) {}

Kernel::~Kernel() {
  release_on_large_stack([state = state_.release()] { delete state; });
}

const SourceFile& Kernel::source() const { return state_->module.source(); }
const KernelSignature& Kernel::declaration() const { return state_->declaration; }
const CompileOptions& Kernel::options() const { return state_->options; }

std::shared_ptr<const Specialization> Kernel::specialize(const Signature& signature) const {
  const ResolvedSignature resolved = with_source(source(), [&] { return resolve(declaration(), signature); });
  const std::string key = key_of(resolved);
  if (auto found = state_->find(key)) return found;
  return state_->compiling([&] {
    const std::lock_guard lock(state_->build_mutex);
    if (auto found = state_->find(key)) return found;
    const Clock::time_point start = Clock::now();
    std::unique_ptr<Specialization> fresh = state_->build(resolved, key);
    fresh->compile_seconds_ = std::chrono::duration<double>(Clock::now() - start).count();
    std::shared_ptr<const Specialization> built = share_deep(std::move(fresh));
    state_->remember(key, built);
    return built;
  });
}

std::shared_ptr<const Program> Kernel::program(const Signature& signature) const {
  return state_->compiling(
      [&] { return share_deep(std::make_unique<Program>(state_->program(resolve(declaration(), signature)))); });
}

std::string Kernel::emit(const Signature& signature, Stage stage) const {
  return state_->compiling([&] {
    const ResolvedSignature resolved = state_->resolve_for_code(signature);
    const Program program = state_->program(resolved);
    if (state_->is_for_opencl()) return emit_for_opencl(program, resolved.passing, options(), stage);
    return state_->is_for_gpu() ? emit_for_gpu(program, resolved.passing, options(), stage)
                                : tw::emit(program, options(), stage);
  });
}

FitReport Kernel::report_fit(const Signature& signature) const {
  return state_->compiling([&] {
    const ResolvedSignature resolved = state_->resolve_for_code(signature);
    const Program program = state_->program(resolved);
    if (state_->is_for_opencl()) return report_opencl_fit(program, resolved.passing, options());
    return state_->is_for_gpu() ? report_gpu_fit(program, resolved.passing, options())
                                : tw::report_fit(program, options());
  });
}

ScheduleTemplate Kernel::schedule_template(const Signature& signature) const {
  ensure(options().schedule.has_value(), "there is no schedule to be a template");
  const SourceFile& schedule = *options().schedule;
  return state_->compiling([&] {
    const Target target = scheduled_target(options());
    const TileProgram tiles = fuse(state_->program(state_->resolve_for_code(signature)), schedule, target.kind);
    return with_source(schedule, [&] { return ScheduleTemplate(parse_schedule(schedule.text), tiles, target); });
  });
}

}  // namespace tw
