#include "target/opencl_driver.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "support/diagnostic.h"
#include "support/fork.h"

namespace tw::opencl {
namespace {

constinit std::atomic<bool> forked = false;

/// Puts back the process's signal handlers. PoCL, as it starts, installs LLVM's and one of its own that skips any
/// integer division by zero, the host's too.
class KeptSignals {
 public:
  KeptSignals() {
    for (size_t number = 1; number < actions_.size(); ++number)
      sigaction(static_cast<int>(number), nullptr, &actions_[number]);
  }
  ~KeptSignals() {
    for (size_t number = 1; number < actions_.size(); ++number)
      sigaction(static_cast<int>(number), &actions_[number], nullptr);
  }
  KeptSignals(const KeptSignals&) = delete;
  KeptSignals& operator=(const KeptSignals&) = delete;
  KeptSignals(KeptSignals&&) = delete;
  KeptSignals& operator=(KeptSignals&&) = delete;

 private:
  std::array<struct sigaction, SIGSYS + 1> actions_{};
};

/// A platform without devices, or a loader without platforms, answers with an error.
template <typename Id, typename Query, typename... Keys>
std::vector<Id> read_list(Query query, Keys... keys) {
  cl_uint count = 0;
  if (query(keys..., 0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
  std::vector<Id> list(count);
  if (query(keys..., count, list.data(), nullptr) != CL_SUCCESS) return {};
  return list;
}

Driver load() {
  void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  const std::string cause = library == nullptr ? dlerror() : "it is older than OpenCL 1.2";
  const auto find = [&]<typename Pointer>(Pointer& pointer, const char* symbol) {
    // Oclgrind and API tracers take the loader's place by being preloaded.
    void* address = dlsym(RTLD_DEFAULT, symbol);
    if (address == nullptr && library != nullptr) address = dlsym(library, symbol);
    if (address == nullptr) {
      fail(Code::Device, fmt::format("there is no opencl device here, as the ICD loader cannot be used: {}", cause), {},
           "install the loader and a driver: on Debian ocl-icd-libopencl1, and your GPU's package or pocl-opencl-icd");
    }
    pointer = reinterpret_cast<Pointer>(address);
  };
  Driver loaded;
#define TILEWRIGHT_FIND(member, symbol) find(loaded.member, #symbol);
  TILEWRIGHT_OPENCL_FUNCTIONS(TILEWRIGHT_FIND)
#undef TILEWRIGHT_FIND
  const KeptSignals kept;
  for (cl_platform_id platform : read_list<cl_platform_id>(loaded.list_platforms)) {
    for (cl_device_id device : read_list<cl_device_id>(loaded.list_devices, platform, CL_DEVICE_TYPE_ALL))
      loaded.devices.push_back({.platform = platform, .device = device});
  }
  if (!loaded.devices.empty()) pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return loaded;
}

struct Failure {
  cl_int result;
  std::string_view name;
  std::string_view meaning;
  Code code;
  std::string_view hint;
};

constexpr std::string_view kSmallerHint = "use smaller sizes, or work on the data in parts";
constexpr std::string_view kTileHint =
    "use fewer threads, as with --tile threads=8x8; `tilewright check --target opencl` gives each launch's resources";
constexpr std::string_view kOtherDeviceHint =
    "try a new process, a newer driver, or another device that `tilewright devices` lists";

#define TILEWRIGHT_NAMED(result) result, #result
constexpr auto kFailures = std::to_array<Failure>({
    {TILEWRIGHT_NAMED(CL_DEVICE_NOT_AVAILABLE), "the device is busy or gone", Code::Device,
     "another process may hold it in exclusive mode"},
    {TILEWRIGHT_NAMED(CL_COMPILER_NOT_AVAILABLE), "the driver has no compiler", Code::Device,
     "install the rest of the driver"},
    {TILEWRIGHT_NAMED(CL_MEM_OBJECT_ALLOCATION_FAILURE), "the device's memory is full", Code::Resources, kSmallerHint},
    {TILEWRIGHT_NAMED(CL_OUT_OF_HOST_MEMORY), "the host's memory is full", Code::Resources, kSmallerHint},
    {TILEWRIGHT_NAMED(CL_INVALID_BUFFER_SIZE), "the device takes no buffer so large", Code::Resources, kSmallerHint},
    {TILEWRIGHT_NAMED(CL_OUT_OF_RESOURCES), "the device ran out of memory or registers, or work on it has faulted",
     Code::Resources, "use smaller sizes or a smaller tile, in a new process"},
    {TILEWRIGHT_NAMED(CL_INVALID_WORK_GROUP_SIZE), "the work-group is too large", Code::Resources, kTileHint},
    {TILEWRIGHT_NAMED(CL_INVALID_WORK_ITEM_SIZE), "the work-group is too large", Code::Resources, kTileHint},
    {TILEWRIGHT_NAMED(CL_INVALID_GLOBAL_WORK_SIZE), "there are too many work-items", Code::Resources, kSmallerHint},
    {TILEWRIGHT_NAMED(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST), "earlier work on the device has failed",
     Code::Crash, kOtherDeviceHint},
    {TILEWRIGHT_NAMED(CL_INVALID_COMMAND_QUEUE), "the device was lost, as after a fault or a display's time limit",
     Code::Crash, kOtherDeviceHint},
    {TILEWRIGHT_NAMED(CL_INVALID_BUILD_OPTIONS), "the compiler does not take OpenCL 1.2's options", Code::Device,
     kOtherDeviceHint},
    {TILEWRIGHT_NAMED(CL_INVALID_VALUE), "the driver refused an argument", Code::Device, kOtherDeviceHint},
});
#undef TILEWRIGHT_NAMED

}  // namespace

const Driver& driver() {
  if (is_forked()) {
    fail(Code::Device, "OpenCL cannot be used here: this process is a fork of one that had already started it", {},
         "start worker processes afresh, as Python's multiprocessing does with the method 'spawn', or fork before any "
         "use of OpenCL");
  }
  static constinit std::atomic<const Driver*> ready = nullptr;
  if (const Driver* known = ready.load(std::memory_order_acquire)) return *known;
  const ForkDelay delay;
  // Never destroyed, since handles may be released at any point of the process's exit.
  static const auto* const loaded = new Driver(load());
  ready.store(loaded, std::memory_order_release);
  return *loaded;
}

bool is_forked() { return forked.load(std::memory_order_relaxed); }

void fail_call(cl_int result, std::string_view action) {
  const auto* known = std::ranges::find(kFailures, result, &Failure::result);
  if (known == kFailures.end()) {
    fail(Code::Device, fmt::format("cannot {}: the driver refused, with its error {}", action, result), {},
         std::string(kOtherDeviceHint));
  }
  fail(known->code, fmt::format("cannot {}: {} ({})", action, known->meaning, known->name), {},
       std::string(known->hint));
}

}  // namespace tw::opencl
