#include "codegen/cuda/nvrtc.h"

#include <fmt/core.h>

#include <algorithm>

#include "codegen/cuda/nvrtc_library.h"
#include "codegen/cuda/resource_report.h"
#include "support/diagnostic.h"
#include "support/fork.h"

namespace tw {
namespace {

using cuda::NvrtcLibrary;

constexpr size_t kLongestQuotedLog = 4000;
constexpr int kOutOfMemory = 1;
constexpr int kBuiltinsFailure = 7;

std::string version_of(const NvrtcLibrary& nvrtc) { return fmt::format("{}.{}", nvrtc.major, nvrtc.minor); }

bool is_at_least(const NvrtcLibrary& nvrtc, int major, int minor) {
  return std::pair(nvrtc.major, nvrtc.minor) >= std::pair(major, minor);
}

class Compilation {
 public:
  Compilation(const NvrtcLibrary& nvrtc, const std::string& source) : nvrtc_(nvrtc) {
    check(nvrtc_.create(&program_, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  }
  ~Compilation() { nvrtc_.destroy(&program_); }
  Compilation(const Compilation&) = delete;
  Compilation& operator=(const Compilation&) = delete;
  Compilation(Compilation&&) = delete;
  Compilation& operator=(Compilation&&) = delete;

  void run(const std::string& architecture) const {
    const std::string chip = "--gpu-architecture=" + architecture;
    // Multiplies are fused with adds where the source says so, and nowhere else: exact formulas depend on it.
    std::vector<const char*> options = {chip.c_str(), "--std=c++17", "--fmad=false", "--ptxas-options=-v"};
    // A result from NVRTC's own cache comes with no report.
    if (is_at_least(nvrtc_, 12, 9)) options.push_back("--no-cache");
    const int status = nvrtc_.compile(program_, static_cast<int>(options.size()), options.data());
    if (status != 0) explain(status, text(nvrtc_.log));
  }

  [[nodiscard]] std::string bytes(const NvrtcLibrary::Output& output) const {
    size_t size = 0;
    check(output.size(program_, &size));
    std::string result(size, '\0');
    if (size > 0) check(output.copy(program_, result.data()));
    return result;
  }

  [[nodiscard]] std::string text(const NvrtcLibrary::Output& output) const {
    std::string result = bytes(output);
    result.erase(result.find_last_not_of('\0') + 1);
    return result;
  }

 private:
  void check(int status) const {
    if (status != 0) explain(status, {});
  }

  [[noreturn]] void explain(int status, const std::string& log) const {
    if (status == kOutOfMemory) fail(Code::Resources, "NVRTC ran out of memory");
    if (status == kBuiltinsFailure) {
      fail(Code::Device, fmt::format("NVRTC {0} cannot load its libnvrtc-builtins.so.{0}", version_of(nvrtc_)), {},
           "reinstall NVRTC; the two libraries belong in one folder");
    }
    if (!is_at_least(nvrtc_, 12, 1) && log.find("parameter space") != std::string::npos) {
      fail(Code::Device, "a GPU function takes more than 4096 bytes of parameters, which NVRTC 12.0 cannot compile", {},
           "install NVRTC 12.1 or later");
    }
    fail_internal(fmt::format("NVRTC {} refused the generated source ({}):\n{}", version_of(nvrtc_),
                              nvrtc_.error_string(status), log.substr(0, kLongestQuotedLog)));
  }

  const NvrtcLibrary& nvrtc_;
  NvrtcLibrary::Handle program_ = nullptr;
};

/// The chip's own capability if NVRTC knows it, and else the nearest below.
int capability_for(const NvrtcLibrary& nvrtc, const GpuDescription& gpu) {
  const auto later = std::ranges::upper_bound(nvrtc.capabilities, gpu.capability);
  if (later != nvrtc.capabilities.begin()) return *std::prev(later);
  fail(Code::Device,
       fmt::format("NVRTC {} compiles for sm_{} and later, not for {}", version_of(nvrtc), *later, gpu.architecture()),
       {}, "run `pip install nvidia-cuda-nvrtc-cu12`, and set TILEWRIGHT_NVRTC to the path of its libnvrtc.so.12");
}

}  // namespace

CudaBinary compile_cuda(const std::string& source, const GpuDescription& gpu) {
  const ForkDelay delay;
  const NvrtcLibrary& nvrtc = cuda::load_nvrtc();
  const int capability = capability_for(nvrtc, gpu);
  const bool is_known = capability == gpu.capability;
  const Compilation compilation(nvrtc, source);
  compilation.run(is_known ? gpu.architecture() : fmt::format("sm_{}", capability));
  CudaBinary binary{.ptx = compilation.text(nvrtc.ptx),
                    .functions = cuda::read_resource_report(compilation.text(nvrtc.log))};
  // The driver assembles PTX for a chip that NVRTC does not know. The report is then of an older chip, but the launch
  // bounds in the PTX still hold the registers to what a launch can have.
  binary.image = is_known ? compilation.bytes(nvrtc.cubin) : binary.ptx + '\0';
  return binary;
}

std::string nvrtc_version() {
  const ForkDelay delay;
  return version_of(cuda::load_nvrtc());
}

}  // namespace tw
