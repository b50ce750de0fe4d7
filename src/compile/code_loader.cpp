#include "compile/code_loader.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cpu/generate.h"
#include "codegen/cuda/nvrtc.h"
#include "compile/any_target.h"
#include "compile/ascend_specialization.h"
#include "compile/build_identity.h"
#include "compile/gpu_specialization.h"
#include "compile/open_passes.h"
#include "compile/opencl_specialization.h"
#include "compile/simulated_specialization.h"
#include "program/interpreter.h"
#include "runtime/cpu_call.h"
#include "runtime/loaded_code.h"
#include "runtime/stored_code.h"
#include "support/folders.h"
#include "support/large_stack.h"
#include "target/devices.h"
#include "target/gpus.h"
#include "target/opencl_devices.h"
#include "target/process_limits.h"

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

}  // namespace

CodeLoader::CodeLoader(const Module& module, std::string kernel_name, const CompileOptions& options,
                       std::optional<int> threads)
    : module_(module),
      kernel_name_(std::move(kernel_name)),
      options_(options),
      parallelism_{.cores = usable_cores()},
      disk_cache_(cache_folder(), build_identity()) {
  // A described machine's cores shape the code, but only a caller's own request runs more threads than there are.
  parallelism_.threads = threads.value_or(std::min(options.threads, parallelism_.cores));
}

std::unique_ptr<Specialization> CodeLoader::interpret(Program program) const {
  return std::make_unique<Interpreted>(module_, std::move(program));
}

std::unique_ptr<Specialization> CodeLoader::load(const Program& program, const Tuned& tuned,
                                                 const std::vector<GpuArgument>& passing,
                                                 const std::string& key) const {
  const Target& target = options_.target;
  const std::string bytes = find_or_compile(disk_key(key, tuned), [&] {
    CompileOptions placed = tuned.options;
    if (target.kind == TargetKind::OpenCl) placed.target.ordinal = choose_opencl_device(target).ordinal;
    return compile_for_target(tuned.program, passing, placed);
  });
  if (target.kind == TargetKind::Cpu) {
    CpuCode code;
    from_bytes(bytes, code);
    return std::make_unique<Compiled>(module_, program, code, parallelism_);
  }
  GpuCode code;
  from_bytes(bytes, code);
  if (target.kind == TargetKind::Ascend) {
    return std::make_unique<AscendSpecialization>(module_, program, std::move(code), *target.ascend,
                                                  disk_cache_.folder());
  }
  if (target.kind == TargetKind::OpenCl) {
    return std::make_unique<OpenClSpecialization>(module_, program, passing, std::move(code),
                                                  choose_opencl_device(target).ordinal);
  }
  if (!target.simulated)
    return std::make_unique<GpuSpecialization>(module_, program, passing, std::move(code), choose_gpu(target));
  return std::make_unique<SimulatedSpecialization>(module_, program, passing, std::move(code), target.gpu,
                                                   disk_cache_.folder());
}

void CodeLoader::load_open_entry(OpenCode& code, const RecordStore& records, const std::string& key) const {
  const OpenProgram& open = *code.open;
  const std::string whole_key =
      disk_key(key + describe_open_records(open, options_, records), {open.program, options_});
  code.entry = std::make_unique<LoadedCode>(find_or_compile(whole_key, [&] {
    return generate_cpu(lower_open(open, options_, records), options_.target.cpu, CpuOutput::Object);
  }));
  code.parallelism = parallelism_;
}

/// What shapes the code beside the target's description.
std::string CodeLoader::toolchain() const {
  const Target& target = options_.target;
  // The limits of a built kernel are the real device's, whichever one is described.
  if (target.kind == TargetKind::OpenCl)
    return std::to_string(options_.threads) + to_json(choose_opencl_device(target));
  if (target.kind != TargetKind::Cuda) return std::to_string(options_.threads);
  return target.simulated ? "simulator" : "NVRTC " + nvrtc_version();
}

/// Everything that the code depends on, each part with its length so that none can pass for another.
std::string CodeLoader::disk_key(const std::string& key, const Tuned& tuned) const {
  const CompileOptions& used = tuned.options;
  Target target = options_.target;
  target.spelling = target.name = "";
  std::string whole;
  for (const std::string& part :
       {kernel_name_, key, to_json(target), toolchain(), used.schedule ? "+" + used.schedule->text : "",
        used.tile.value_or(""), to_string(used.holes.values), tuned.foreign_names,
        std::to_string(static_cast<int>(options_.precision)), module_.source().text}) {
    whole += fmt::format("{}:{}", part.size(), part);
  }
  return whole;
}

std::string CodeLoader::find_or_compile(const std::string& disk_key,
                                        const std::function<std::string()>& compile) const {
  if (std::optional<std::string> stored = disk_cache_.load(disk_key)) return std::move(*stored);
  std::string code = compile();
  disk_cache_.store(disk_key, code);
  return code;
}

}  // namespace tw
