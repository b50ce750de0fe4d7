#include "target/cuda_driver.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <pthread.h>

#include <atomic>

#include "support/diagnostic.h"
#include "support/fork.h"
#include "target/cuda_symbols.h"

namespace tw::cuda {
namespace {

constexpr int kOldestVersion = 12000;

constexpr const char* kWithoutGpuHint =
    "without a GPU, `check` and `emit` take a described one such as cuda:sm_80, and cuda:sm_80+sim simulates it";
constexpr const char* kForkHint =
    "start worker processes afresh, as Python's multiprocessing does with the method 'spawn', or fork before any use "
    "of the GPU";

constinit std::atomic<bool> forked = false;

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

[[noreturn]] void fail_too_old(std::string_view evidence) {
  fail(Code::Device, fmt::format("NVIDIA's driver is too old: {}", evidence), {},
       fmt::format("install a driver for CUDA {} or later", version_text(kOldestVersion)));
}

Driver load() {
  Symbols symbols;
  if (!symbols.is_open()) {
    fail(Code::Device, fmt::format("there is no cuda device here, as NVIDIA's driver cannot be loaded: {}", dlerror()),
         {}, fmt::format("install the driver, or start the container with its GPUs; {}", kWithoutGpuHint));
  }
  Driver loaded;
  symbols.bind_all(loaded);
  if (loaded.get_version != nullptr && loaded.get_version(&loaded.version) == Result::Success &&
      loaded.version < kOldestVersion) {
    fail_too_old("it is for CUDA " + version_text(loaded.version));
  }
  if (symbols.missing() != nullptr) fail_too_old(fmt::format("it lacks {}", symbols.missing()));
  loaded.check(loaded.initialize(0), "start the cuda driver");
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  return loaded;
}

struct Remedy {
  Code code = Code::Device;
  std::string hint;
};

Remedy remedy_for(Result result, int version) {
  using enum Result;
  switch (result) {
    case OutOfMemory:
      return {Code::Resources,
              "use smaller sizes, or free GPU memory that other libraries keep, as torch.cuda.empty_cache() does"};
    case LaunchOutOfResources: return {Code::Resources, "use a smaller tile; `tilewright check` gives the numbers"};
    case NotInitialized: return {Code::Device, fmt::format("CUDA cannot be used after a fork: {}", kForkHint)};
    case NoDevice: return {Code::Device, fmt::format("see nvidia-smi and CUDA_VISIBLE_DEVICES; {}", kWithoutGpuHint)};
    case StubLibrary: return {Code::Device, "take the CUDA toolkit's `stubs` folder out of LD_LIBRARY_PATH"};
    case DeviceUnavailable: return {Code::Device, "another process may hold the GPU in exclusive mode: see nvidia-smi"};
    case SystemDriverMismatch:
    case CompatibilityNotSupported:
      return {Code::Device, "libcuda.so.1 does not match the kernel's module: reboot, or reinstall the driver"};
    case NeedsNewerDriver:
    case InvalidImage:
    case NoBinaryForGpu:
    case InvalidPtx:
    case UnsupportedPtxVersion:
      return {Code::Device, fmt::format("the driver, which is for CUDA {0}, may be too old for the code: update it, or "
                                        "install the NVRTC of CUDA {0}",
                                        version_text(version))};
    case InvalidHandle: return {Code::Device, "the current stream must be alive, and on the same GPU as the tensors"};
    case LaunchTimeout:
      return {Code::Timeout, "a GPU that drives a display limits each launch: use smaller sizes, in a new process"};
    case IllegalAddress:
    case Assert:
    case HardwareStackError:
    case IllegalInstruction:
    case MisalignedAddress:
    case InvalidAddressSpace:
    case InvalidProgramCounter:
    case LaunchFailed:
      return {Code::Crash,
              "this or any earlier work on the GPU may be the cause, and the process must be restarted to use the GPU "
              "again; CUDA_LAUNCH_BLOCKING=1 stops at the launch that is to blame"};
    case CaptureUnsupported:
    case CaptureInvalidated:
    case CaptureImplicit:
      return {Code::Device,
              "a CUDA graph is being captured: keep the tensors on the GPU, make the capturing stream the current one, "
              "and begin the capture again"};
    default: return {Code::Device, "see whether nvidia-smi reports a fault, and try a new process"};
  }
}

}  // namespace

void Driver::fail_call(Result result, std::string_view action) const {
  const char* name = nullptr;
  const char* words = nullptr;
  const bool known =
      get_error_name(result, &name) == Result::Success && get_error_string(result, &words) == Result::Success;
  const std::string cause =
      known ? fmt::format("{} ({})", words, name) : fmt::format("the driver's error {}", static_cast<int>(result));
  Remedy remedy = remedy_for(result, version);
  fail(remedy.code, fmt::format("cannot {}: {}", action, cause), {}, std::move(remedy.hint));
}

const Driver& driver() {
  require_unforked();
  const ForkDelay delay;
  static const Driver loaded = load();
  return loaded;
}

void require_unforked() {
  if (!forked.load(std::memory_order_relaxed)) return;
  fail(Code::Device, "CUDA cannot be used here: this process is a fork of one that had already started it", {},
       kForkHint);
}

}  // namespace tw::cuda
