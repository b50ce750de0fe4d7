#include "compile/kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "compile/any_target.h"
#include "compile/code_loader.h"
#include "compile/open_passes.h"
#include "compile/open_specialization.h"
#include "compile/signature.h"
#include "compile/tuned.h"
#include "program/size_rules.h"
#include "program/sizes.h"
#include "schedule/template.h"
#include "support/fork.h"
#include "support/large_stack.h"
#include "support/lru_cache.h"
#include "support/stopwatch.h"
#include "target/devices.h"
#include "target/gpus.h"

namespace tw {
namespace {

Target target_of(const KernelOptions& options) {
  const Target target = find_target(options.target);
  return options.gpu ? place_on_gpu(target, *options.gpu) : target;
}

}  // namespace

struct Kernel::State : std::enable_shared_from_this<State> {
  State(SourceFile source, const KernelOptions& given)
      : module(parse_module(std::move(source))),
        declaration(module.find_kernel(given.kernel)),
        options(compile_options(given, target_of(given))),
        loader(module, declaration.name, options, given.threads),
        records(given.records),
        open_sizes(given.dynamic) {
    check_open_sizes({.name = declaration.name, .sizes = check_kernel(module, declaration)});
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

  [[nodiscard]] std::unique_ptr<Specialization> build(const ResolvedSignature& signature) const {
    require_runnable(options.target);
    const Program specialised = program(signature);
    if (options.target.kind == TargetKind::Interpreter) return loader.interpret(specialised);
    return build(specialised, signature, "");
  }

  [[nodiscard]] std::unique_ptr<Specialization> build(const Program& specialised, const ResolvedSignature& signature,
                                                      const std::string& piece_key) const {
    std::unique_ptr<Specialization> built;
    compile_with_records(records, specialised, signature.passing, options, [&](const Tuned& tuned) {
      built = loader.load(specialised, tuned, signature.passing, key_of(signature) + piece_key);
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
    loader.load_open_entry(*code, records, key_of(signature) + open_key);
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
    const SizeValues all_sizes = shared.sizes;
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
    if (code && code->rules_prove_all && find_broken_rule(*code->open, all_sizes) == nullptr)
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
  CodeLoader loader;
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
