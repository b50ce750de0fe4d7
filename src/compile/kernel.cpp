#include "compile/kernel.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <mutex>

#include "codegen/cpu/loaded_code.h"
#include "compile/disk_cache.h"
#include "compile/signature.h"
#include "program/interpreter.h"
#include "runtime/cpu_call.h"
#include "support/fork.h"
#include "support/large_stack.h"
#include "support/lru_cache.h"
#include "target/devices.h"
#include "target/process_limits.h"

namespace tw {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

class Interpreted final : public Specialization {
 public:
  Interpreted(Module module, Program program, Clock::time_point start)
      : module_(std::move(module)), program_(std::move(program)), seconds_(seconds_since(start)) {}

  [[nodiscard]] const Program& program() const override { return program_; }
  [[nodiscard]] double compile_seconds() const override { return seconds_; }
  [[nodiscard]] int64_t scratch_bytes() const override { return 0; }

  void run(std::span<std::byte* const> data) const override {
    run_on_large_stack([&] { with_source(module_.source(), [&] { interpret(program_, data); }); });
  }

 private:
  Module module_;
  Program program_;
  double seconds_;
};

class Compiled final : public Specialization {
 public:
  Compiled(Module module, Program program, const CpuCode& code, Parallelism parallelism, Clock::time_point start)
      : module_(std::move(module)),
        program_(std::move(program)),
        code_(code.object),
        scratch_(code.scratch),
        parallelism_(parallelism),
        seconds_(seconds_since(start)) {}

  [[nodiscard]] const Program& program() const override { return program_; }
  [[nodiscard]] double compile_seconds() const override { return seconds_; }
  [[nodiscard]] int64_t scratch_bytes() const override { return total_scratch_bytes(scratch_, parallelism_.threads); }

  void run(std::span<std::byte* const> data) const override {
    const std::optional<IndexFailure> failure = call_cpu(code_.entry(), data, scratch_, parallelism_);
    if (!failure) return;
    with_source(module_.source(), [&] { fail_index(program_.checks.at(failure->site), failure->value); });
  }

 private:
  Module module_;
  Program program_;
  LoadedCode code_;
  ScratchSizes scratch_;
  Parallelism parallelism_;
  double seconds_;
};

CompileOptions compile_options(KernelOptions& options) {
  Target target = find_target(options.target);
  const int threads = options.threads.value_or(target.cpu.cores);
  if (threads < 1 || threads > kMaxThreads) {
    fail(Code::Limit, fmt::format("the number of threads must be from 1 to {}, not {}", kMaxThreads, threads), {},
         "leave it out to use every core");
  }
  if (options.schedule && target.kind == TargetKind::Interpreter) {
    fail(Code::Unsupported, "the interpreter runs a kernel as it is written, and takes no schedule", {},
         "leave the schedule out, or use the target 'cpu'");
  }
  return {std::move(target), threads, std::move(options.schedule)};
}

}  // namespace

struct Kernel::State {
  State(SourceFile source, KernelOptions& given)
      : module(parse_module(std::move(source))),
        declaration(module.find_kernel(given.kernel)),
        options(compile_options(given)),
        parallelism{.cores = usable_cores()},
        disk_cache(DiskCache::default_folder()) {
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

  [[nodiscard]] Program program(const ResolvedSignature& signature) const {
    return tw::specialize(elaborate(module, declaration, signature.types), signature.layouts, signature.sizes);
  }

  [[nodiscard]] Program program_for_code(const Signature& signature) const {
    if (options.target.kind == TargetKind::Interpreter) {
      fail(Code::Unsupported, "the interpreter generates no code", {}, "use the target 'cpu'");
    }
    return program(resolve(declaration, signature));
  }

  /// Everything that the code depends on, each part with its length so that none can pass for another.
  [[nodiscard]] std::string disk_key(const std::string& signature_key) const {
    Target target = options.target;
    target.spelling = target.name = "";
    std::string key;
    for (const std::string& part : {declaration.name, signature_key, to_json(target), std::to_string(options.threads),
                                    options.schedule ? "+" + options.schedule->text : "", module.source().text}) {
      key += fmt::format("{}:{}", part.size(), part);
    }
    return key;
  }

  [[nodiscard]] std::unique_ptr<Specialization> build(const ResolvedSignature& signature,
                                                      const std::string& key) const {
    const Clock::time_point start = Clock::now();
    require_runnable(options.target);
    Program specialised = program(signature);
    if (options.target.kind == TargetKind::Interpreter) {
      return std::make_unique<Interpreted>(module, std::move(specialised), start);
    }
    const std::string stored_key = disk_key(key);
    std::optional<CpuCode> code = disk_cache.load(stored_key);
    if (!code) {
      code = compile_for_cpu(specialised, options);
      disk_cache.store(stored_key, *code);
    }
    return std::make_unique<Compiled>(module, std::move(specialised), *code, parallelism, start);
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
    std::shared_ptr<const Specialization> built = share_deep(state_->build(resolved, key));
    state_->remember(key, built);
    return built;
  });
}

std::shared_ptr<const Program> Kernel::program(const Signature& signature) const {
  return state_->compiling(
      [&] { return share_deep(std::make_unique<Program>(state_->program(resolve(declaration(), signature)))); });
}

std::string Kernel::emit(const Signature& signature, Stage stage) const {
  return state_->compiling([&] { return tw::emit(state_->program_for_code(signature), options(), stage); });
}

FitReport Kernel::report_fit(const Signature& signature) const {
  return state_->compiling([&] { return tw::report_fit(state_->program_for_code(signature), options()); });
}

}  // namespace tw
