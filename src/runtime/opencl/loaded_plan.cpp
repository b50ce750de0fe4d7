#include "runtime/opencl/loaded_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "runtime/opencl/device_state.h"
#include "runtime/run_plan.h"
#include "support/diagnostic.h"

namespace tw::opencl {
namespace {

/// Drivers queue without bound, and each launch that waits takes memory.
constexpr int kMostLaunchesInFlight = 4096;
/// Scratch memory up to this size stays with the device for later calls.
constexpr int64_t kMostKeptScratchBytes = 256 << 20;

constexpr std::string_view kRunning = "run the kernel on the OpenCL device";
constexpr GpuFailure kNoFailure;

/// The compiler has checked all this against a description of the device. Here the driver has the last word.
void require_launchable(const Device& device, const BuiltSource& built, const GpuLaunch& launch) {
  const auto refuse = [&](std::string_view reason) {
    fail(Code::Resources, fmt::format("{} cannot launch '{}': {}", introduce(device), launch.function, reason), {},
         "use a smaller tile; `tilewright check --target opencl` gives each launch's resources");
  };
  const FunctionLimits limits = limits_of(built, launch.function);
  if (launch.threads > limits.max_threads) {
    refuse(fmt::format("its work-groups have {} threads, and the built kernel's limit is {}", launch.threads,
                       limits.max_threads));
  }
  if (limits.shared_bytes > device.target.gpu.shared_bytes) {
    refuse(fmt::format("it needs {} bytes of local memory, and the limit is {}", limits.shared_bytes,
                       device.target.gpu.shared_bytes));
  }
}

class QueueLauncher final : public GpuLauncher {
 public:
  QueueLauncher(const Device& device, const GpuPlan& plan, const BuiltSource& built, bool is_timed)
      : api_(driver()), device_(device), plan_(plan), built_(built), is_timed_(is_timed) {}

  void encode(const TensorMapShape& /*shape*/, std::byte* /*base*/,
              std::span<std::byte, kTensorMapBytes> /*encoded*/) override {
    fail_internal("a plan for OpenCL has a tensor map");
  }

  void launch(size_t position, std::span<void*> parameters) override {
    const GpuLaunch& launch = plan_.launches[position];
    const auto check_launch = [&](cl_int result) {
      if (result != CL_SUCCESS)
        fail_call(result, fmt::format("launch '{}' on {}", launch.function, introduce(device_)));
    };
    cl_kernel kernel = kernel_of(built_, launch.function);
    for (cl_uint at = 0; at < parameters.size(); ++at)
      check_launch(api_.set_argument(kernel, at, static_cast<size_t>(launch.parameters[at].bytes), parameters[at]));
    const auto group = static_cast<size_t>(launch.threads);
    const size_t all = static_cast<size_t>(launch.blocks) * group;
    cl_event event = nullptr;
    check_launch(
        api_.launch(device_.queue, kernel, 1, nullptr, &all, &group, 0, nullptr, is_timed_ ? &event : nullptr));
    if (is_timed_) (first_ ? last_ : first_).reset(event);
    if (++device_.launches_in_flight < kMostLaunchesInFlight) return;
    device_.launches_in_flight = 0;
    wait_for(device_);
  }

  /// From the start of the first launch to the end of the last, once they are done.
  [[nodiscard]] double seconds() const {
    if (!first_) return 0;
    const auto read = [&](const Event& event, cl_profiling_info key) {
      return read_value<cl_ulong>("time the kernel on the OpenCL device", api_.get_profiling_info, event.get(), key);
    };
    const cl_ulong start = read(first_, CL_PROFILING_COMMAND_START);
    return static_cast<double>(std::max(read(last_ ? last_ : first_, CL_PROFILING_COMMAND_END), start) - start) / 1e9;
  }

 private:
  struct ReleaseEvent {
    void operator()(cl_event event) const { driver().release_event(event); }
  };
  using Event = std::unique_ptr<std::remove_pointer_t<cl_event>, ReleaseEvent>;

  const Driver& api_;
  const Device& device_;
  const GpuPlan& plan_;
  const BuiltSource& built_;
  bool is_timed_;
  Event first_;
  Event last_;
};

/// The queue keeps its order, so one block serves every call. A larger one than is kept goes to `own`.
std::byte* scratch_for(const Device& device, int64_t bytes, std::optional<Memory>& own) {
  constexpr std::string_view kPurpose = "intermediate tensors";
  if (bytes > kMostKeptScratchBytes) return own.emplace(device, bytes, kPurpose).handle();
  if (device.scratch && device.scratch_bytes >= bytes) return device.scratch->handle();
  device.scratch_bytes = bytes;
  return device.scratch.emplace(device, bytes, kPurpose).handle();
}

const Memory& cleared_failure(const Device& device) {
  const Memory& failure =
      device.failure ? *device.failure : device.failure.emplace(device, sizeof kNoFailure, "checks");
  check(driver().upload(device.queue, reinterpret_cast<cl_mem>(failure.handle()), CL_FALSE, 0, sizeof kNoFailure,
                        &kNoFailure, 0, nullptr, nullptr),
        kRunning);
  return failure;
}

}  // namespace

LoadedPlan::LoadedPlan(const Device& device, const std::string& source, GpuPlan plan)
    : device_(device), plan_(std::move(plan)) {
  if (plan_.launches.empty()) return;
  built_ = build(device, source);
  for (const GpuLaunch& launch : plan_.launches) require_launchable(device, *built_, launch);
}

std::optional<IndexFailure> LoadedPlan::enqueue(std::span<std::byte* const> arguments, double* seconds) const {
  const Driver& api = driver();
  if (seconds != nullptr) *seconds = 0;
  if (!built_) return std::nullopt;
  const std::lock_guard lock(device_.call_mutex);
  std::optional<Memory> own_scratch;
  std::byte* scratch = scratch_for(device_, plan_.scratch_bytes, own_scratch);
  const Memory* failure = plan_.can_fail ? &cleared_failure(device_) : nullptr;

  QueueLauncher launcher(device_, plan_, *built_, seconds != nullptr);
  run_plan(plan_,
           {.arguments = arguments, .scratch = scratch, .failure = failure != nullptr ? failure->handle() : nullptr},
           launcher);
  check(api.flush(device_.queue), kRunning);
  // Else calls that wait in the queue would each hold a block.
  if (seconds != nullptr || own_scratch) wait_for(device_);
  if (seconds != nullptr) *seconds = launcher.seconds();
  if (failure == nullptr) return std::nullopt;
  GpuFailure report;
  failure->download(reinterpret_cast<std::byte*>(&report), sizeof report);
  return index_failure_of(report);
}

}  // namespace tw::opencl
