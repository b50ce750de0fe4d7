#include "runtime/cuda/loaded_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "runtime/cuda/tensor_map.h"
#include "runtime/run_plan.h"
#include "support/diagnostic.h"
#include "support/fork.h"
#include "support/integer.h"

namespace tw::cuda {
namespace {

constinit std::mutex modules_mutex;

/// Code is never unloaded: a captured graph may launch it at any later time, and unloading waits for the whole GPU.
/// So that this costs a bounded amount of memory, an image is loaded only once.
Module find_module(const Device& device, const std::string& image) {
  static auto& modules = *new std::map<int, std::map<std::string, Module>>;
  std::map<std::string, Module>& loaded = modules[device.ordinal];
  if (const auto found = loaded.find(image); found != loaded.end()) return found->second;
  Module module = nullptr;
  device.driver.check(device.driver.load_module(&module, image.c_str()), "load the kernel's code on the GPU");
  loaded.emplace(image, module);
  return module;
}

[[noreturn]] void fail_launch(const Device& device, const GpuLaunch& launch, std::string_view reason) {
  fail(Code::Resources, fmt::format("cuda:{} cannot launch '{}': {}", device.ordinal, launch.function, reason), {},
       "use a smaller tile; `tilewright check --target cuda` gives each launch's resources");
}

/// The compiler has checked all this against a description of the GPU. Here the driver has the last word.
Function prepare_function(const Device& device, Module module, const GpuLaunch& launch) {
  const Driver& driver = device.driver;
  const std::string action = fmt::format("prepare '{}' for its launch", launch.function);
  Function function = nullptr;
  driver.check(driver.get_function(&function, module, launch.function.c_str()), action);
  const auto read = [&](FunctionAttribute attribute) {
    int value = 0;
    driver.check(driver.get_function_attribute(&value, attribute, function), action);
    return value;
  };
  using enum FunctionAttribute;
  if (launch.blocks > INT32_MAX) {
    fail_launch(device, launch, fmt::format("it has {} blocks, and the limit is {}", launch.blocks, INT32_MAX));
  }
  if (launch.threads > read(MostThreads)) {
    fail_launch(device, launch,
                fmt::format("its blocks have {} threads, and with {} registers each the limit is {}", launch.threads,
                            read(Registers), read(MostThreads)));
  }
  int limit = 0;
  driver.check(driver.get_device_attribute(&limit, DeviceAttribute::BlockSharedBytes, device.handle), action);
  limit -= read(StaticSharedBytes);
  if (launch.shared_bytes > limit) {
    fail_launch(device, launch,
                fmt::format("it needs {} bytes of shared memory, and the limit is {}", launch.shared_bytes, limit));
  }
  if (launch.shared_bytes + read(StaticSharedBytes) > kPlainSharedBytes) {
    // Another plan may share the function, so its allowance never falls.
    const int allowance = std::max(static_cast<int>(launch.shared_bytes), read(MostSharedBytes));
    driver.check(driver.set_function_attribute(function, MostSharedBytes, allowance), action);
  }
  return function;
}

int64_t failure_bytes(const GpuPlan& plan) { return plan.can_fail ? kGpuScratchAlignment : 0; }

class DriverLauncher final : public GpuLauncher {
 public:
  DriverLauncher(const Driver& driver, const GpuPlan& plan, std::span<const Function> functions, Stream stream)
      : driver_(driver), plan_(plan), functions_(functions), stream_(stream) {}

  void encode(const TensorMapShape& shape, std::byte* base, std::span<std::byte, kTensorMapBytes> encoded) override {
    encode_tensor_map(driver_, shape, base, encoded.data());
  }

  void launch(size_t position, std::span<void*> parameters) override {
    const GpuLaunch& launch = plan_.launches[position];
    const Result result = driver_.launch(
        functions_[position], static_cast<unsigned>(launch.blocks), 1, 1, static_cast<unsigned>(launch.threads), 1, 1,
        static_cast<unsigned>(launch.shared_bytes), stream_, parameters.data(), nullptr);
    if (result != Result::Success) driver_.fail_call(result, fmt::format("launch '{}'", launch.function));
  }

 private:
  const Driver& driver_;
  const GpuPlan& plan_;
  std::span<const Function> functions_;
  Stream stream_;
};

}  // namespace

LoadedPlan::LoadedPlan(const Device& device, const std::string& image, GpuPlan plan)
    : device_(device), plan_(std::move(plan)) {
  if (plan_.launches.empty()) return;
  const ForkDelay delay;
  const DeviceScope scope(device);
  const std::lock_guard lock(modules_mutex);
  Module module = find_module(device, image);
  functions_.reserve(plan_.launches.size());
  for (const GpuLaunch& launch : plan_.launches) functions_.push_back(prepare_function(device, module, launch));
}

int64_t LoadedPlan::workspace_bytes() const { return saturating_add(failure_bytes(plan_), plan_.scratch_bytes); }

std::optional<IndexFailure> LoadedPlan::enqueue(std::span<std::byte* const> arguments, Stream stream,
                                                const Marks* marks) const {
  const DeviceScope scope(device_);
  const StreamBlock block(device_, stream, workspace_bytes(), "intermediate tensors");
  return enqueue_in(block.data(), arguments, stream, marks);
}

std::optional<IndexFailure> LoadedPlan::enqueue_in(Address workspace, std::span<std::byte* const> arguments,
                                                   Stream stream, const Marks* marks) const {
  const Driver& driver = device_.driver;
  constexpr std::string_view kAction = "run the kernel on the GPU";
  if (plan_.can_fail) driver.check(driver.fill(workspace, 0, sizeof(GpuFailure), stream), kAction);

  DriverLauncher launcher(driver, plan_, functions_, stream);
  if (marks != nullptr) driver.check(driver.record_event(marks->start, stream), kAction);
  run_plan(plan_, {.arguments = arguments, .scratch = workspace + failure_bytes(plan_), .failure = workspace},
           launcher);
  if (marks != nullptr) driver.check(driver.record_event(marks->end, stream), kAction);

  if (!plan_.can_fail || is_capturing(device_, stream)) return std::nullopt;
  GpuFailure failure;
  driver.check(driver.download(&failure, workspace, sizeof failure, stream), kAction);
  driver.check(driver.wait_for_stream(stream), kAction);
  return index_failure_of(failure);
}

}  // namespace tw::cuda
