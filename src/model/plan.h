#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "compile/kernel.h"
#include "graph/space.h"
#include "model/arena.h"

namespace tw::model {

/// What the plans of one model share, so that none compiles a kernel or uploads a weight that another has.
class PlanStore {
 public:
  /// A constant where kernels can read it.
  struct Resident {
    std::shared_ptr<const Block> on_host;
    std::unique_ptr<graph::Space> space;
    std::byte* data = nullptr;
  };

  explicit PlanStore(KernelOptions options) : options_(std::move(options)) {}

  [[nodiscard]] const KernelOptions& options() const { return options_; }
  std::shared_ptr<const Kernel> kernel(const std::string& source);
  std::shared_ptr<const Resident> resident(const Constant& constant, const graph::Place& place);

 private:
  KernelOptions options_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<const Kernel>> kernels_;
  std::map<uint64_t, std::weak_ptr<const Resident>> residents_;
};

/// A model for inputs of some shapes. It is compiled, and takes its memory, at its first run; after that a run
/// allocates nothing. Runs from several threads take turns.
class Plan {
 public:
  /// Its arguments are one step's parameters and then its result, in the host's memory.
  using Inspector = std::function<void(size_t step, std::span<std::byte* const>)>;

  Plan(Steps steps, Target target, std::shared_ptr<PlanStore> store);

  [[nodiscard]] const Steps& steps() const { return steps_; }
  [[nodiscard]] const Target& target() const { return target_; }
  [[nodiscard]] const KernelOptions& options() const { return store_->options(); }
  [[nodiscard]] int64_t arena_bytes() const { return arena_.total_bytes(); }
  /// Steps that compute the same have the same one.
  [[nodiscard]] const Kernel& kernel(size_t step) const { return *kernels_[step]; }
  /// The first step of each kernel.
  [[nodiscard]] const std::vector<size_t>& distinct_steps() const { return distinct_; }
  /// Every tensor is in memory, scalars too.
  [[nodiscard]] Signature signature(size_t step) const;
  /// Runs `action`, and names the step's nodes in any error.
  void for_step(size_t step, const std::function<void()>& action) const;

  /// Does now what the first run would.
  void prepare();
  /// The inputs are aligned for their types, and have the shapes that it was made for.
  void run(std::span<const HostTensor> inputs, std::span<std::byte* const> outputs);
  /// These run it too, and drop its outputs.
  void inspect(std::span<const HostTensor> inputs, const Inspector& inspector);
  std::vector<double> time_steps(std::span<const HostTensor> inputs);

  /// Makes the next run look at the tuning records again.
  void forget_code();

 private:
  void make_ready();
  void compile();
  void allocate();
  void start(std::span<const HostTensor> inputs, std::span<std::byte* const> outputs);
  void run_step(size_t step);
  void run_aside(std::span<const HostTensor> inputs, const std::function<void(size_t)>& step);

  Steps steps_;
  Target target_;
  std::shared_ptr<PlanStore> store_;
  bool is_on_host_;
  ArenaPlan arena_;
  std::vector<std::shared_ptr<const Kernel>> kernels_;
  std::vector<size_t> distinct_;

  std::mutex mutex_;
  std::vector<std::shared_ptr<const Specialization>> code_;
  std::vector<std::shared_ptr<const PlanStore::Resident>> constants_;
  std::unique_ptr<graph::Space> space_;
  std::vector<std::byte*> addresses_;  // of each value
  std::vector<std::byte*> arguments_;  // of the step that is running
};

}  // namespace tw::model
