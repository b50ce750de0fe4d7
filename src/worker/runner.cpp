#include "worker/runner.h"

#include "runtime/cpu_call.h"
#include "runtime/cuda/staged_call.h"
#include "runtime/loaded_code.h"
#include "runtime/opencl/staged_call.h"
#include "runtime/stored_code.h"
#include "sim/ascend/simulator.h"
#include "sim/cuda/simulated_plan.h"
#include "support/folders.h"
#include "support/stopwatch.h"

namespace tw {
namespace {

class TensorRunner : public Runner {
 protected:
  explicit TensorRunner(const ScratchTensors& tensors) : tensors_(tensors) {
    for (const ScratchTensor& tensor : tensors) data_.push_back(tensor.origin());
  }

  void restore() const {
    for (const ScratchTensor& tensor : tensors_) tensor.restore();
  }

  /// With `sends_results` the device gets their poison too.
  [[nodiscard]] std::vector<Transfer> transfers(bool sends_results) const {
    std::vector<Transfer> transfers;
    for (const ScratchTensor& tensor : tensors_) {
      transfers.push_back({.bytes = std::ssize(tensor.region()),
                           .by_value = tensor.goes_by_value(),
                           .read = sends_results || !tensor.is_result(),
                           .written = tensor.is_written()});
    }
    return transfers;
  }

  const ScratchTensors& tensors_;
  std::vector<std::byte*> data_;
};

class HostRunner : public TensorRunner {
 public:
  using TensorRunner::TensorRunner;

  [[nodiscard]] std::function<double()> prepare_timing() const override {
    return [this] {
      restore();
      const Stopwatch call;
      static_cast<void>(run(nullptr));
      return call.seconds();
    };
  }
};

class CpuRunner final : public HostRunner {
 public:
  CpuRunner(const ScratchTensors& tensors, const CpuCode& code, Parallelism parallelism)
      : HostRunner(tensors), code_(code.object), scratch_(code.scratch), parallelism_(parallelism) {}

  [[nodiscard]] int64_t scratch_bytes() const override { return total_scratch_bytes(scratch_, parallelism_.threads); }

  [[nodiscard]] std::optional<IndexFailure> run(std::byte* scratch) const override {
    return call_cpu(code_.entry(), data_, scratch_, parallelism_, scratch);
  }

 private:
  LoadedCode code_;
  ScratchSizes scratch_;
  Parallelism parallelism_;
};

class SimulatedRunner final : public HostRunner {
 public:
  SimulatedRunner(const ScratchTensors& tensors, GpuCode code, const GpuDescription& gpu)
      : HostRunner(tensors), plan_(std::move(code), gpu, cache_folder()) {}

  [[nodiscard]] std::optional<IndexFailure> run(std::byte* /*scratch*/) const override {
    std::vector<SimulatedRegion> regions;
    for (const ScratchTensor& tensor : tensors_) {
      if (!tensor.goes_by_value())
        regions.push_back({tensor.name(), tensor.region().data(), tensor.region().size(), tensor.is_written()});
    }
    return plan_.run(data_, std::move(regions));
  }

 private:
  SimulatedPlan plan_;
};

/// Its time is the estimate of its last call.
class AscendRunner final : public TensorRunner {
 public:
  AscendRunner(const ScratchTensors& tensors, GpuCode code, const AscendDescription& chip)
      : TensorRunner(tensors), simulated_(std::move(code), chip, cache_folder()) {}

  [[nodiscard]] std::optional<IndexFailure> run(std::byte* /*scratch*/) const override {
    std::vector<AscendTensor> tensors;
    for (const ScratchTensor& tensor : tensors_)
      tensors.push_back(
          {tensor.name(), tensor.region(), bytes_of(tensor.type()), !tensor.is_result(), tensor.is_written()});
    const AscendOutcome outcome = simulated_.run(tensors);
    seconds_ = outcome.estimate.seconds;
    return outcome.failure;
  }

  [[nodiscard]] std::function<double()> prepare_timing() const override {
    if (!seconds_) {
      restore();
      static_cast<void>(run(nullptr));
    }
    // A kernel with no launch must still have a ratio to another.
    return [seconds = std::max(seconds_.value_or(0), 1e-9)] { return seconds; };
  }

 private:
  SimulatedAscend simulated_;
  mutable std::optional<double> seconds_;
};

class CudaRunner final : public TensorRunner {
 public:
  CudaRunner(const ScratchTensors& tensors, GpuCode code, int ordinal)
      : TensorRunner(tensors), plan_(cuda::open_device(ordinal), code.image, std::move(code.plan)) {}

  [[nodiscard]] std::optional<IndexFailure> run(std::byte* /*scratch*/) const override {
    const cuda::StagedCall call(plan_, checked_, data_);
    const std::optional<IndexFailure> failure = call.run();
    call.download();
    return failure;
  }

  [[nodiscard]] std::function<double()> prepare_timing() const override {
    restore();
    return [call = std::make_shared<cuda::StagedCall>(plan_, timed_, data_)] { return call->time(); };
  }

 private:
  cuda::LoadedPlan plan_;
  std::vector<Transfer> checked_ = transfers(true);
  std::vector<Transfer> timed_ = transfers(false);
};

class OpenClRunner final : public TensorRunner {
 public:
  OpenClRunner(const ScratchTensors& tensors, GpuCode code, int ordinal)
      : TensorRunner(tensors), plan_(opencl::open_device(ordinal), code.image, std::move(code.plan)) {}

  [[nodiscard]] std::optional<IndexFailure> run(std::byte* /*scratch*/) const override {
    return opencl::StagedCall(plan_, checked_, data_, true).run();
  }

  [[nodiscard]] std::function<double()> prepare_timing() const override {
    restore();
    return [call = std::make_shared<opencl::StagedCall>(plan_, timed_, data_, false)] { return call->time(); };
  }

 private:
  opencl::LoadedPlan plan_;
  std::vector<Transfer> checked_ = transfers(true);
  std::vector<Transfer> timed_ = transfers(false);
};

}  // namespace

std::unique_ptr<Runner> load_runner(std::string_view code, const Target& target, int threads,
                                    const ScratchTensors& tensors) {
  if (target.kind == TargetKind::Cpu) {
    CpuCode cpu;
    from_bytes(code, cpu);
    return std::make_unique<CpuRunner>(tensors, cpu, Parallelism{.threads = threads, .cores = target.cpu.cores});
  }
  GpuCode gpu;
  from_bytes(code, gpu);
  if (target.kind == TargetKind::Ascend) return std::make_unique<AscendRunner>(tensors, std::move(gpu), *target.ascend);
  if (target.simulated) return std::make_unique<SimulatedRunner>(tensors, std::move(gpu), target.gpu);
  if (target.kind == TargetKind::Cuda) return std::make_unique<CudaRunner>(tensors, std::move(gpu), target.ordinal);
  return std::make_unique<OpenClRunner>(tensors, std::move(gpu), target.ordinal);
}

}  // namespace tw
