#include "compile/kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "codegen/cpu/generate.h"
#include "codegen/cuda/nvrtc.h"
#include "compile/any_target.h"
#include "compile/ascend_specialization.h"
#include "compile/build_identity.h"
#include "compile/gpu_specialization.h"
#include "compile/open_passes.h"
#include "compile/open_specialization.h"
#include "compile/opencl_specialization.h"
#include "compile/signature.h"
#include "compile/simulated_specialization.h"
#include "compile/tuned.h"
#include "program/interpreter.h"
#include "program/size_rules.h"
#include "program/sizes.h"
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

struct Kernel::State : std::enable_shared_from_this<State> {
  State(SourceFile source, const KernelOptions& given)
      : module(parse_module(std::move(source))),
        declaration(module.find_kernel(given.kernel)),
        options(compile_options(given, target_of(given))),
        parallelism{.cores = usable_cores()},
        disk_cache(cache_folder(), build_identity()),
        records(given.records),
        open_sizes(given.dynamic) {
    check_open_sizes({.name = declaration.name, .sizes = check_kernel(module, declaration)});
    // A described machine's cores shape the code, but only a caller's own request runs more threads than there are.
    parallelism.threads = given.threads.value_or(std::min(options.threads, parallelism.cores));
  }

  void check_open_sizes(const Program& sizes_alone) const {
    for (const std::string& name : open_sizes) {
      find_size(sizes_alone, name);
      if (std::ranges::count(open_sizes, name) > 1)
        fail(Code::Name, fmt::format("size '{}' is left open twice", name), {}, "name each size once");
    }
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

  [[nodiscard]] OpenProgram open_program(const ResolvedSignature& signature) const {
    OpenProgram open =
        leave_open(elaborate(module, declaration, signature.types), signature.layouts, signature.sizes, open_sizes);
    open.program.precision = options.precision;
    return open;
  }

  /// For use without a call, which would show a kernel that can never run.
  [[nodiscard]] OpenProgram usable_open_program(const ResolvedSignature& signature) const {
    OpenProgram open = open_program(signature);
    if (const auto rule = std::ranges::find_if(open.rules, &SizeRule::is_hopeless); rule != open.rules.end())
      throw Error(rule->refusal);
    return open;
  }

  /// Calls `action` with the program and the passing of each piece, or with the only ones if no size is open.
  void for_each_piece(const ResolvedSignature& signature,
                      const std::function<void(const Tuned&, const std::vector<GpuArgument>&, int64_t)>& action) const {
    const auto compile = [&](const Program& piece, const std::vector<GpuArgument>& passing, int64_t slices) {
      compile_with_records(records, piece, passing, options,
                           [&](const Tuned& tuned) { action(tuned, passing, slices); });
    };
    if (open_sizes.empty()) {
      compile(program(signature), signature.passing, 0);
      return;
    }
    const OpenProgram open = usable_open_program(signature);
    const Slicing slicing = find_slicing(open);
    for (int64_t slices = 1; slices <= slicing.largest_piece; slices *= 2)
      compile(piece_program(open, slices), piece_passing(slicing, signature.passing), slices);
  }

  [[nodiscard]] bool has_open_entry() const { return !open_sizes.empty() && options.target.kind == TargetKind::Cpu; }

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

  [[nodiscard]] std::string load_or_compile(const Tuned& tuned, const ResolvedSignature& signature,
                                            const std::string& piece_key) const {
    const std::string key = disk_key(key_of(signature) + piece_key, tuned);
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
    return build(specialised, signature, "");
  }

  [[nodiscard]] std::unique_ptr<Specialization> build(const Program& specialised, const ResolvedSignature& signature,
                                                      const std::string& piece_key) const {
    std::unique_ptr<Specialization> built;
    compile_with_records(records, specialised, signature.passing, options, [&](const Tuned& tuned) {
      built = load(specialised, signature.passing, load_or_compile(tuned, signature, piece_key));
      built->tuning_ = tuned.origin;
    });
    return built;
  }

  [[nodiscard]] std::unique_ptr<OpenCode> build_open_code(ResolvedSignature signature) const {
    auto code = std::make_unique<OpenCode>();
    code->open = std::make_shared<const OpenProgram>(open_program(signature));
    const OpenProgram& open = *code->open;
    const std::string open_key = fmt::format(" open {}", fmt::join(open_sizes, " "));
    if (options.target.kind != TargetKind::Cpu) {
      code->slicing = find_slicing(open);
      signature.passing = piece_passing(code->slicing, signature.passing);
      for (int64_t slices = 1; slices <= code->slicing.largest_piece; slices *= 2)
        code->pieces.push_back(build(piece_program(open, slices), signature, fmt::format("{}={}", open_key, slices)));
      return code;
    }
    const std::string key =
        disk_key(key_of(signature) + open_key + describe_open_records(open, options, records), {open.program, options});
    std::optional<std::string> object = disk_cache.load(key);
    if (!object) {
      object = generate_cpu(lower_open(open, options, records), options.target.cpu, CpuOutput::Object);
      disk_cache.store(key, *object);
    }
    code->entry = std::make_unique<LoadedCode>(*object);
    code->parallelism = parallelism;
    return code;
  }

  [[nodiscard]] std::shared_ptr<const Program> elaborated(const TypeArguments& types) {
    const std::string key = key_of({.types = types});
    std::shared_ptr<const Program> generic = find(generic_programs, key);
    if (!generic)
      remember(generic_programs, key,
               generic = share_deep(std::make_unique<Program>(elaborate(module, declaration, types))));
    return generic;
  }

  [[nodiscard]] std::unique_ptr<Specialization> build_open(const ResolvedSignature& signature) {
    require_runnable(options.target);
    const std::shared_ptr<const Program> generic = elaborated(signature.types);
    ResolvedSignature shared = signature;
    for (const auto& [size, value] : bind_sizes(*generic, signature.layouts, signature.sizes))
      shared.sizes[size->name] = value->value.integer;
    std::vector<int64_t> values;
    for (const std::string& name : open_sizes) {
      values.push_back(shared.sizes.extract(name).mapped());
      const auto is_open = [&](const Expr& extent) { return uses(extent, find_size(*generic, name).var); };
      for (size_t i = 0; i < shared.layouts.size(); ++i) {
        std::optional<ArgumentLayout>& layout = shared.layouts[i];
        if (layout && (layout->strides.empty() || std::ranges::any_of(generic->parameters[i]->shape, is_open)))
          layout.reset();
      }
    }
    const std::string key = key_of(shared);
    std::shared_ptr<const OpenCode> code = find(open_codes, key);
    if (code && code->rules_prove_all && meets_rules(*code->open, values))
      return bind_open_sizes(module, specialize_proven(*generic, signature.layouts, signature.sizes), std::move(code),
                             values);
    // This refuses sizes in the same words as ever, with the index at which a subscript fails.
    Program specialised = program(signature);
    if (!code) {
      std::unique_ptr<OpenCode> fresh = build_open_code(std::move(shared));
      fresh->rules_prove_all = fresh->open->program.checks.size() == specialised.checks.size();
      remember(open_codes, key, code = share_deep(std::move(fresh)));
    }
    return bind_open_sizes(module, std::move(specialised), std::move(code), values);
  }

  std::shared_ptr<const Specialization> make(const std::string& key, const ResolvedSignature& signature, bool is_open) {
    const std::lock_guard lock(build_mutex);
    if (auto found = find(specializations, key)) return found;
    const Stopwatch compile;
    std::unique_ptr<Specialization> fresh = is_open ? build_open(signature) : build(signature);
    fresh->compile_seconds_ = compile.seconds();
    std::shared_ptr<const Specialization> built = share_deep(std::move(fresh));
    remember(specializations, key, built);
    return built;
  }

  std::shared_ptr<const Specialization> find_or_make(const Signature& given, bool is_open) {
    const ResolvedSignature signature = with_source(module.source(), [&] { return resolve(declaration, given); });
    const std::string key = key_of(signature) + (is_open ? " open" : "");
    if (auto found = find(specializations, key)) return found;
    // LLVM and NVRTC cannot be stopped, so an interruption leaves them running.
    const auto made = std::make_shared<std::shared_ptr<const Specialization>>();
    run_detachably_on_large_stack([self = shared_from_this(), made, key, signature, is_open] {
      *made = self->compiling([&] { return self->make(key, signature, is_open); });
    });
    return *made;
  }

  template <typename Code>
  static std::shared_ptr<const Code> find(LruCache<Code>& cache, const std::string& key) {
    const auto lock = lock_process_state();
    return cache.find(key);
  }

  template <typename Code>
  static void remember(LruCache<Code>& cache, const std::string& key, std::shared_ptr<const Code> code) {
    std::shared_ptr<const Code> displaced;  // dropped after the lock
    const auto lock = lock_process_state();
    displaced = cache.insert(key, std::move(code));
  }

  Module module;
  const KernelSignature& declaration;
  CompileOptions options;
  Parallelism parallelism;
  DiskCache disk_cache;
  RecordStore records;
  std::vector<std::string> open_sizes;
  LruCache<Program> generic_programs{kKeptSpecializations};
  LruCache<OpenCode> open_codes{kKeptSpecializations};
  LruCache<Specialization> specializations{kKeptSpecializations};
  std::mutex build_mutex;  // so that threads which make the same first call compile once
};

Kernel::Kernel(SourceFile source, KernelOptions options)
    : state_(on_large_stack([&] {
        const ForkDelay delay;
        return std::shared_ptr<State>(new State(std::move(source), options),
                                      [](State* last) { release_on_large_stack([last] { delete last; }); });
      })) {}

Kernel::~Kernel() = default;

const SourceFile& Kernel::source() const { return state_->module.source(); }
const KernelSignature& Kernel::declaration() const { return state_->declaration; }
const CompileOptions& Kernel::options() const { return state_->options; }
const std::vector<std::string>& Kernel::open_sizes() const { return state_->open_sizes; }

std::shared_ptr<const Specialization> Kernel::specialize(const Signature& signature) const {
  return state_->find_or_make(signature, false);
}

std::shared_ptr<const Specialization> Kernel::prepare_call(const Signature& signature) const {
  return state_->find_or_make(signature, !open_sizes().empty() && options().target.kind != TargetKind::Interpreter);
}

void Kernel::forget_specializations() const {
  std::unique_lock lock = lock_process_state();
  const auto dropped = state_->specializations.clear();
  const auto dropped_codes = state_->open_codes.clear();
  lock.unlock();
}

std::shared_ptr<const Program> Kernel::program(const Signature& signature) const {
  return state_->compiling(
      [&] { return share_deep(std::make_unique<Program>(state_->program(resolve(declaration(), signature)))); });
}

std::shared_ptr<const OpenProgram> Kernel::open_program(const Signature& signature) const {
  return state_->compiling([&] {
    return share_deep(std::make_unique<OpenProgram>(state_->usable_open_program(resolve(declaration(), signature))));
  });
}

std::string Kernel::emit(const Signature& signature, Stage stage) const {
  return state_->compiling([&] {
    const ResolvedSignature resolved = state_->resolve_for_code(signature);
    if (state_->has_open_entry())
      return emit_open(state_->usable_open_program(resolved), options(), state_->records, stage);
    std::string text;
    state_->for_each_piece(resolved, [&](const Tuned& tuned, const std::vector<GpuArgument>& passing, int64_t slices) {
      const std::string piece = emit_for_target(tuned.program, passing, tuned.options, stage);
      if (slices > 0)
        text +=
            fmt::format("{} For pieces of {} = {}\n", stage <= Stage::Loops ? "#" : "//", open_sizes().front(), slices);
      if (!tuned.foreign_names.empty() && stage == Stage::Schedule)
        text += "# These steps have the names of the kernel that was tuned, which computes the same.\n";
      text += piece;
    });
    return text;
  });
}

FitReport Kernel::report_fit(const Signature& signature) const {
  return state_->compiling([&] {
    const ResolvedSignature resolved = state_->resolve_for_code(signature);
    if (state_->has_open_entry())
      return report_open_fit(state_->usable_open_program(resolved), options(), state_->records, resolved.sizes);
    // Every piece must fit, and the largest speaks for them.
    FitReport report;
    state_->for_each_piece(resolved, [&](const Tuned& tuned, const std::vector<GpuArgument>& passing, int64_t slices) {
      report = report_target_fit(tuned.program, passing, tuned.options);
      report.tuning = tuned.origin;
      if (slices > 0)
        report.advice.push_back(
            fmt::format("these figures are for the largest piece, of {} = {}", open_sizes().front(), slices));
    });
    return report;
  });
}

ScheduleTemplate Kernel::schedule_template(const Signature& signature) const {
  return state_->compiling(
      [&] { return read_template(state_->program(state_->resolve_for_code(signature)), options()); });
}

}  // namespace tw
