#include "cli/run.h"

#include <fmt/format.h>

#include <algorithm>

#include "cli/inputs.h"
#include "cli/output_file.h"
#include "compile/ascend_specialization.h"
#include "compile/gpu_specialization.h"
#include "compile/opencl_specialization.h"
#include "expr/buffer_bytes.h"
#include "runtime/memory.h"
#include "runtime/view.h"
#include "support/integer.h"
#include "support/statistics.h"
#include "support/stopwatch.h"
#include "target/devices.h"

namespace tw {
namespace {

constexpr double kTimingSeconds = 0.5;
constexpr size_t kMostWarmCalls = 1000;
/// A first call this long is not repeated: what a warm one would save is lost in it.
constexpr double kLongCallSeconds = 3;
constexpr int64_t kShownValues = 6;

/// The memory of a call. Each `inout` has a second copy, from which every call starts.
class Workspace {
 public:
  explicit Workspace(const Program& program) : tensors_(tensors_of(program)) {
    require_memory(saturating_add(bytes_except(BufferRole::Result), bytes_except(BufferRole::Input)),
                   "the kernel's arguments and results");
    for (const Buffer& tensor : tensors_) {
      current_.push_back(allocate(tensor));
      if (tensor->role == BufferRole::Result) continue;
      initial_.push_back(tensor->role == BufferRole::InOut ? allocate(tensor) : current_.back());
    }
  }

  [[nodiscard]] const std::vector<Buffer>& tensors() const { return tensors_; }
  [[nodiscard]] std::span<std::byte* const> initial() const { return initial_; }
  [[nodiscard]] std::span<std::byte* const> current() const { return current_; }
  [[nodiscard]] const std::optional<CycleEstimate>& estimate() const { return estimate_; }

  [[nodiscard]] int64_t bytes_except(BufferRole role) const {
    int64_t bytes = 0;
    for (const Buffer& tensor : tensors_) bytes = saturating_add(bytes, tensor->role == role ? 0 : bytes_of(tensor));
    return bytes;
  }

  /// Returns the call's time, without that of restoring the `inout`s.
  double call(const Specialization& code) {
    for (size_t i = 0; i < initial_.size(); ++i) {
      if (tensors_[i]->role == BufferRole::InOut) std::copy_n(initial_[i], bytes_of(tensors_[i]), current_[i]);
    }
    const Stopwatch call;
    if (const auto* on_ascend = dynamic_cast<const AscendSpecialization*>(&code)) {
      estimate_ = on_ascend->run_and_estimate(current_);
    } else {
      code.run(current_);
    }
    return call.seconds();
  }

 private:
  std::byte* allocate(const Buffer& tensor) {
    return blocks_.emplace_back(bytes_of(tensor), fmt::format("'{}'", tensor->name)).data();
  }

  std::vector<Buffer> tensors_;
  std::vector<Block> blocks_;
  std::vector<std::byte*> initial_;
  std::vector<std::byte*> current_;
  std::optional<CycleEstimate> estimate_;
};

std::vector<OutputFile> plan_outputs(const Kernel& kernel, const CommandOptions& options, const Workspace& workspace) {
  std::vector<std::string> names;
  std::vector<size_t> positions;
  for (size_t i = 0; i < workspace.tensors().size(); ++i) {
    if (workspace.tensors()[i]->role == BufferRole::Input) continue;
    names.push_back(workspace.tensors()[i]->name);
    positions.push_back(i);
  }
  std::vector<OutputFile> files;
  for (const auto& [name, path] : options.outputs) {
    const size_t position = positions[position_of(name, names, "result or inout", kernel)];
    const Buffer& tensor = workspace.tensors()[position];
    files.push_back({.path = path,
                     .prefix = npy_prefix(tensor->type, extents_of(tensor)),
                     .data = workspace.current()[position],
                     .data_bytes = bytes_of(tensor)});
  }
  return files;
}

double first_call(const Specialization& code, Workspace& workspace, const Inputs& inputs) {
  try {
    return workspace.call(code);
  } catch (const Error& error) {
    throw inputs.explain(error);
  }
}

void measure(const Specialization& code, Workspace& workspace, RunReport& report) {
  // On a device the first call's time includes copies, so however long it was, there is another.
  const auto time_resident = [&](const auto& call) { time_warm_calls([&] { return call.time(); }, report); };
  if (const auto* on_gpu = dynamic_cast<const GpuSpecialization*>(&code)) {
    time_resident(on_gpu->stage(workspace.initial()));
  } else if (const auto* on_opencl = dynamic_cast<const OpenClSpecialization*>(&code)) {
    time_resident(on_opencl->stage(workspace.initial()));
  } else if (!report.simulated && report.seconds < kLongCallSeconds) {
    time_warm_calls([&] { return workspace.call(code); }, report);
  }
}

RunReport run_opened(const Kernel& kernel, const CommandOptions& options) {
  require_runnable(kernel.options().target);
  Inputs inputs(kernel, options);
  const std::shared_ptr<const Program> program = kernel.program(inputs.signature());
  Workspace workspace(*program);
  const std::vector<OutputFile> files = plan_outputs(kernel, options, workspace);
  require_writable(files);
  inputs.load(*program, workspace.initial());

  const std::shared_ptr<const Specialization> code = kernel.prepare_call(inputs.signature());
  // What the call writes is allocated, but takes no room yet.
  require_memory(saturating_add(code->scratch_bytes(), workspace.bytes_except(BufferRole::Input)),
                 "the kernel's results and intermediates");
  const Target& target = kernel.options().target;
  const bool has_matrix_unit = target.kind == TargetKind::Cuda || target.kind == TargetKind::Ascend;
  const bool is_on_device = has_matrix_unit || target.kind == TargetKind::OpenCl;
  RunReport report = {.kernel = kernel.name(),
                      .target = options.target,
                      .threads = is_on_device ? std::nullopt : std::optional(kernel.options().threads),
                      .simulated = target.simulated,
                      .seconds = first_call(*code, workspace, inputs),
                      .compile_seconds = code->compile_seconds(),
                      .estimate = workspace.estimate(),
                      .tuning = code->tuning(),
                      .work = count_work(*program),
                      .random_inputs = inputs.random_names()};
  measure(*code, workspace, report);
  const Processor processor = has_matrix_unit ? Processor::Gpu : Processor::Cpu;
  if (options.verify) report.verification = verify(*program, workspace.initial(), workspace.current(), processor);
  for (size_t i = 0; i < workspace.tensors().size(); ++i) {
    const Buffer& tensor = workspace.tensors()[i];
    if (tensor->role != BufferRole::Input)
      report.outputs.push_back(
          summarize(tensor->name, tensor->type, extents_of(tensor), workspace.current()[i], options));
  }
  save_outputs(files);
  return report;
}

}  // namespace

void time_warm_calls(const std::function<double()>& call, RunReport& report) {
  std::vector<double> times;
  const Stopwatch timing;
  do {
    times.push_back(call());
  } while (times.size() < kMostWarmCalls && timing.seconds() < kTimingSeconds);
  report.seconds = median(times);
  report.warm_calls = std::ssize(times);
}

OutputSummary summarize(const std::string& name, ScalarType type, const std::vector<int64_t>& shape,
                        const std::byte* data, const CommandOptions& options) {
  const int64_t count = dense_bytes(shape, 1);
  OutputSummary summary = {.name = name, .type = type, .shape = shape, .complete = count <= kShownValues};
  for (int64_t at = 0; at < std::min(count, kShownValues); ++at)
    summary.first_values.push_back(load_scalar(type, data + at * bytes_of(type)));
  if (options.outputs.contains(name)) summary.path = options.outputs.at(name);
  return summary;
}

RunReport run_kernel(const CommandOptions& options) {
  const std::unique_ptr<Kernel> kernel = open_kernel(options);
  return with_source(kernel->source(), [&] { return run_opened(*kernel, options); });
}

}  // namespace tw
