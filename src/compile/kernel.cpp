#include "compile/kernel.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "codegen/cuda/nvrtc.h"
#include "compile/any_target.h"
#include "compile/ascend_specialization.h"
#include "compile/build_identity.h"
#include "compile/gpu_specialization.h"
#include "compile/opencl_specialization.h"
#include "compile/signature.h"
#include "compile/simulated_specialization.h"
#include "compile/tuned.h"
#include "program/interpreter.h"
#include "runtime/cpu_call.h"
#include "runtime/loaded_code.h"
#include "runtime/stored_code.h"
#include "schedule/template.h"
#include "support/disk_cache.h"
#include "support/folders.h"
#include "support/fork.h"
#include "support/large_stack.h"
#include "support/lru_cache.h"
#include "support/stopwatch.h"
#include "target/devices.h"
#include "target/gpus.h"
#include "target/opencl_devices.h"
#include "target/process_limits.h"
#include "tile/gpu_tile.h"

namespace tw {
namespace {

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

Target target_of(const KernelOptions& options) {
  const Target target = find_target(options.target);
  return options.gpu ? place_on_gpu(target, *options.gpu) : target;
}

}  // namespace

CompileOptions compile_options(KernelOptions options, Target target) {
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

std::optional<Precision> parse_precision(std::string_view name) {
  if (name == "f32") return Precision::Full;
  return name == "tf32" ? std::optional(Precision::Tf32) : std::nullopt;
}

struct Kernel::State {
  State(SourceFile source, const KernelOptions& given)
      : module(parse_module(std::move(source))),
        declaration(module.find_kernel(given.kernel)),
        options(compile_options(given, target_of(given))),
        parallelism{.cores = usable_cores()},
        disk_cache(cache_folder(), build_identity()),
        records(given.records) {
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
  [[nodiscard]] std::string disk_key(const std::string& signature_key, const Tuned& tuned) const {
    const CompileOptions& used = tuned.options;
    Target target = options.target;
    target.spelling = target.name = "";
    std::string key;
    for (const std::string& part :
         {declaration.name, signature_key, to_json(target), toolchain(), used.schedule ? "+" + used.schedule->text : "",
          used.tile.value_or(""), to_string(used.holes.values), tuned.foreign_names,
          std::to_string(static_cast<int>(options.precision)), module.source().text}) {
      key += fmt::format("{}:{}", part.size(), part);
    }
    return key;
  }

  [[nodiscard]] std::string load_or_compile(const Tuned& tuned, const ResolvedSignature& signature) const {
    const std::string key = disk_key(key_of(signature), tuned);
    if (std::optional<std::string> stored = disk_cache.load(key)) return std::move(*stored);
    CompileOptions placed = tuned.options;
    if (is_for_opencl()) placed.target.ordinal = choose_opencl_device(options.target).ordinal;
    std::string code = compile_for_target(tuned.program, signature.passing, placed);
    disk_cache.store(key, code);
    return code;
  }

  [[nodiscard]] std::unique_ptr<Specialization> load(const Program& specialised,
                                                     const std::vector<GpuArgument>& passing,
                                                     const std::string& bytes) const {
    const Target& target = options.target;
    if (target.kind == TargetKind::Cpu) {
      CpuCode code;
      from_bytes(bytes, code);
      return std::make_unique<Compiled>(module, specialised, code, parallelism);
    }
    GpuCode code;
    from_bytes(bytes, code);
    if (target.kind == TargetKind::Ascend)
      return std::make_unique<AscendSpecialization>(module, specialised, std::move(code), *target.ascend,
                                                    disk_cache.folder());
    if (is_for_opencl()) {
      return std::make_unique<OpenClSpecialization>(module, specialised, passing, std::move(code),
                                                    choose_opencl_device(target).ordinal);
    }
    if (!target.simulated)
      return std::make_unique<GpuSpecialization>(module, specialised, passing, std::move(code), choose_gpu(target));
    return std::make_unique<SimulatedSpecialization>(module, specialised, passing, std::move(code), target.gpu,
                                                     disk_cache.folder());
  }

  [[nodiscard]] std::unique_ptr<Specialization> build(const ResolvedSignature& signature) const {
    require_runnable(options.target);
    const Program specialised = program(signature);
    if (options.target.kind == TargetKind::Interpreter) return std::make_unique<Interpreted>(module, specialised);
    std::unique_ptr<Specialization> built;
    compile_with_records(records, specialised, signature.passing, options, [&](const Tuned& tuned) {
      built = load(specialised, signature.passing, load_or_compile(tuned, signature));
      built->tuning_ = tuned.origin;
    });
    return built;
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
  RecordStore records;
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
    const Stopwatch compile;
    std::unique_ptr<Specialization> fresh = state_->build(resolved);
    fresh->compile_seconds_ = compile.seconds();
    std::shared_ptr<const Specialization> built = share_deep(std::move(fresh));
    state_->remember(key, built);
    return built;
  });
}

void Kernel::forget_specializations() const {
  std::unique_lock lock = lock_process_state();
  const auto dropped = state_->specializations.clear();
  lock.unlock();
}

std::shared_ptr<const Program> Kernel::program(const Signature& signature) const {
  return state_->compiling(
      [&] { return share_deep(std::make_unique<Program>(state_->program(resolve(declaration(), signature)))); });
}

std::string Kernel::emit(const Signature& signature, Stage stage) const {
  return state_->compiling([&] {
    const ResolvedSignature resolved = state_->resolve_for_code(signature);
    std::string text;
    compile_with_records(
        state_->records, state_->program(resolved), resolved.passing, options(), [&](const Tuned& tuned) {
          text = emit_for_target(tuned.program, resolved.passing, tuned.options, stage);
          if (!tuned.foreign_names.empty() && stage == Stage::Schedule)
            text.insert(0, "# These steps have the names of the kernel that was tuned, which computes the same.\n");
        });
    return text;
  });
}

FitReport Kernel::report_fit(const Signature& signature) const {
  return state_->compiling([&] {
    const ResolvedSignature resolved = state_->resolve_for_code(signature);
    FitReport report;
    compile_with_records(state_->records, state_->program(resolved), resolved.passing, options(),
                         [&](const Tuned& tuned) {
                           report = report_target_fit(tuned.program, resolved.passing, tuned.options);
                           report.tuning = tuned.origin;
                         });
    return report;
  });
}

ScheduleTemplate Kernel::schedule_template(const Signature& signature) const {
  return state_->compiling(
      [&] { return read_template(state_->program(state_->resolve_for_code(signature)), options()); });
}

}  // namespace tw
