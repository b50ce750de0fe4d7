#include "sim/ascend/simulator.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "runtime/float_mode.h"
#include "runtime/memory.h"
#include "runtime/run_plan.h"
#include "sim/ascend/core.h"
#include "sim/ascend/translate.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw {
namespace {

using sim::ascend::Memory;

constexpr int64_t kMostInstances = 65535;
/// Each byte has a mark for junk, and may have a history.
constexpr int64_t kHostBytesForAByte = 4;

std::string checked_source(std::string source, const AscendDescription& chip) {
  const AscendDescription other = describe_ascend(chip.chip == 910 ? 310 : 910);
  if (source.find(fmt::format("#ifndef {}", other.macro())) == std::string::npos) return source;
  fail(Code::Device,
       fmt::format("this kernel was made for the Ascend {}, whose instructions the {} does not have", other.chip,
                   chip.chip),
       {}, fmt::format("compile it for ascend:{}", chip.chip));
}

/// One call, with the tensors in a global memory of its own.
class Call final : public GpuLauncher {
 public:
  Call(const sim::ascend::Image& image, const GpuPlan& plan, std::span<const AscendTensor> tensors, uint64_t seed)
      : image_(image), plan_(plan), tensors_(tensors), random_(seed), core_(image, memories_) {
    int64_t bytes = plan.scratch_bytes;
    for (const AscendTensor& tensor : tensors) bytes = saturating_add(bytes, std::ssize(tensor.bytes));
    require_memory(saturating_mul(bytes, kHostBytesForAByte), "the simulated global memory");
    for (const AscendTensor& tensor : tensors) {
      Memory& memory = memories_.emplace_back(fmt::format("'{}'", tensor.name), tensor.bytes.size(), tensor.is_written);
      if (tensor.is_read) memory.set(tensor.bytes);
      addresses_.push_back(memory.data.data());
    }
    scratch_ = &memories_.emplace_back("scratch memory", plan.scratch_bytes, true);
    const std::vector<std::byte> no_reports(static_cast<size_t>(image.chip.cores * kAscendBlockBytes));
    reports_ = &memories_.emplace_back("the reports of failures", no_reports.size(), true);
    reports_->set(no_reports);
  }

  AscendOutcome run() {
    run_plan(plan_, {.arguments = addresses_, .scratch = scratch_->data.data(), .failure = reports_->data.data()},
             *this);
    for (size_t position = 0; position < tensors_.size() && !outcome_.failure; ++position) {
      if (tensors_[position].is_written) download(memories_[position], tensors_[position]);
    }
    CycleEstimate& estimate = outcome_.estimate;
    estimate.seconds = estimate.cycles / (1e6 * image_.chip.megahertz);
    for (double& use : estimate.pipe_use) use /= std::max(estimate.cycles, 1.0) * image_.chip.cores;
    return outcome_;
  }

  void encode(const TensorMapShape& /*shape*/, std::byte* /*base*/,
              std::span<std::byte, kTensorMapBytes> /*encoded*/) override {
    fail_internal("a plan for an Ascend has a tensor map");
  }

  void launch(size_t position, std::span<void*> parameters) override {
    if (outcome_.failure) return;
    const GpuLaunch& launch = plan_.launches[position];
    if (launch.blocks > kMostInstances) {
      fail(Code::Crash,
           fmt::format("the chip would not launch '{}' more than {} times", launch.function, kMostInstances));
    }
    for (Memory& memory : memories_) memory.start_launch();
    scratch_->tensors = {{0, 0}};
    for (const GpuParameter& parameter : launch.parameters) {
      if (parameter.kind == GpuParameter::Kind::Scratch)
        scratch_->tensors[static_cast<size_t>(parameter.position)] = static_cast<size_t>(parameter.tensor_bytes);
    }
    std::vector<sim::ascend::Timeline> timelines(static_cast<size_t>(launch.blocks));
    const auto first = static_cast<int64_t>(random_.below(timelines.size()));
    const int64_t step = random_.below(2) == 0 ? 1 : -1;
    for (int64_t turn = 0; turn < launch.blocks; ++turn) {
      const int64_t block = floor_mod(first + step * turn, launch.blocks);
      core_.run(launch.function, parameters, block, random_.below(UINT64_MAX), timelines[static_cast<size_t>(block)]);
    }
    sim::ascend::add_launch(timelines, image_.chip, read_rate(), outcome_.estimate);
    for (size_t at = 0; plan_.can_fail && at < reports_->size && !outcome_.failure; at += kAscendBlockBytes) {
      GpuFailure report;
      std::memcpy(&report, &reports_->data[at], sizeof report);
      outcome_.failure = index_failure_of(report);
    }
  }

 private:
  /// Cores run one after another here, so each gets the launch's share of hits in L2 and not its own.
  [[nodiscard]] double read_rate() const {
    double all = 0;
    double distinct = 0;
    for (const Memory& memory : memories_) {
      all += static_cast<double>(memory.bytes_read);
      distinct += static_cast<double>(std::min(memory.bytes_read, memory.size));
    }
    const AscendDescription& chip = image_.chip;
    if (distinct == 0) return chip.read_rate;
    const double hits = (1 - distinct / all) * std::min(1.0, static_cast<double>(chip.l2_bytes) / distinct);
    return 1 / (hits / chip.l2_read_rate + (1 - hits) / chip.read_rate);
  }

  static void download(const Memory& memory, const AscendTensor& tensor) {
    const auto junk = static_cast<size_t>(std::ranges::find(memory.junk, 1) - memory.junk.begin());
    if (junk < memory.size) {
      fail(Code::Crash,
           fmt::format("in the simulated kernel, junk reaches element {} of {}: it was never written, or comes from "
                       "memory that never was",
                       junk / static_cast<size_t>(tensor.element_bytes), memory.name));
    }
    std::copy_n(memory.data.begin(), memory.size, tensor.bytes.begin());
  }

  const sim::ascend::Image& image_;
  const GpuPlan& plan_;
  std::span<const AscendTensor> tensors_;
  sim::Random random_;
  std::deque<Memory> memories_;
  std::vector<std::byte*> addresses_;
  Memory* scratch_ = nullptr;
  Memory* reports_ = nullptr;
  sim::ascend::Core core_;
  AscendOutcome outcome_;
};

}  // namespace

struct SimulatedAscend::State {
  State(GpuCode code, const AscendDescription& description, const std::string& cache_folder)
      : source(checked_source(std::move(code.image), description)),
        plan(std::move(code.plan)),
        chip(description),
        module(sim::HostCompiler(), sim::ascend::translate(source, chip), sim::ascend::Core::imports(),
               cache_folder.empty() ? "" : cache_folder + "/simulator") {}

  std::string source;
  GpuPlan plan;
  AscendDescription chip;
  sim::HostModule module;
};

SimulatedAscend::SimulatedAscend(GpuCode code, const AscendDescription& chip, const std::string& cache_folder)
    : state_(std::make_unique<State>(std::move(code), chip, cache_folder)) {}

SimulatedAscend::~SimulatedAscend() = default;

AscendOutcome SimulatedAscend::run(std::span<const AscendTensor> tensors, uint64_t seed) const {
  const DefaultFloatMode mode;
  const sim::ascend::Image image{state_->chip, state_->source, state_->module};
  try {
    return Call(image, state_->plan, tensors, seed).run();
  } catch (const std::bad_alloc&) {
    fail(Code::Resources, "there is not enough memory to simulate the kernel", {}, "use smaller sizes");
  }
}

}  // namespace tw
