#include "sim/cuda/simulator.h"

#include <fmt/core.h>

#include <map>
#include <new>

#include "runtime/float_mode.h"
#include "sim/cuda/machine.h"
#include "sim/cuda/translate.h"
#include "sim/host_module.h"
#include "sim/source_tokens.h"
#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kMostBlocks = INT32_MAX;
constexpr int kMostClusterBlocks = 8;
constexpr int64_t kMostParameterBytes = 32764;

sim::Translation translate_source(const std::string& source, const GpuDescription& gpu,
                                  const sim::HostCompiler& compiler) {
  if (!sim::needs_preprocessor(source)) return sim::translate(source, gpu);
  const std::string architecture = fmt::format("__CUDA_ARCH__={}0", gpu.capability);
  return sim::translate(compiler.preprocess(source, {architecture, "__CUDACC__", "__CUDACC_RTC__"}), gpu);
}

/// Why the driver would refuse the launch, or nothing.
std::string find_refusal(const SimulatedLaunch& launch, const sim::KernelInfo& kernel, const GpuDescription& gpu) {
  if (launch.blocks < 1 || launch.blocks > kMostBlocks) {
    return fmt::format("a grid has 1 to {} blocks, not {}", kMostBlocks, launch.blocks);
  }
  if (launch.threads < 1 || launch.threads > gpu.max_threads) {
    return fmt::format("a block has 1 to {} threads, not {}", gpu.max_threads, launch.threads);
  }
  if (kernel.most_threads > 0 && launch.threads > kernel.most_threads) {
    return fmt::format("its __launch_bounds__ allow {} threads, not {}", kernel.most_threads, launch.threads);
  }
  if (launch.shared_bytes < 0 || launch.shared_bytes > gpu.shared_bytes) {
    return fmt::format("a block has up to {} bytes of shared memory, not {}", gpu.shared_bytes, launch.shared_bytes);
  }
  const int most_cluster = gpu.capability >= 90 ? kMostClusterBlocks : 1;
  if (launch.cluster < 1 || launch.cluster > most_cluster || launch.blocks % launch.cluster != 0) {
    return fmt::format("clusters of {} must divide the {} blocks and be at most {}", launch.cluster, launch.blocks,
                       most_cluster);
  }
  if (kernel.cluster > 0 && launch.cluster != kernel.cluster) {
    return fmt::format("its __cluster_dims__ ask for clusters of {}, not {}", kernel.cluster, launch.cluster);
  }
  if (launch.parameters.size() != kernel.parameters.size()) {
    return fmt::format("it takes {} parameters, not {}", kernel.parameters.size(), launch.parameters.size());
  }
  int64_t bytes = 0;
  for (const sim::ParameterInfo& parameter : kernel.parameters) {
    bytes = round_up(bytes, parameter.alignment) + parameter.bytes;
  }
  if (bytes > kMostParameterBytes) {
    return fmt::format("parameters take up to {} bytes, not {}", kMostParameterBytes, bytes);
  }
  return "";
}

}  // namespace

struct SimulatedModule::State {
  State(std::string text, const GpuDescription& chip, const sim::HostCompiler& compiler,
        const std::string& cache_folder)
      : source(std::move(text)),
        gpu(chip),
        translation(translate_source(source, gpu, compiler)),
        module(compiler, translation.host_source, sim::Machine::imports(), cache_folder) {
    for (const std::string& name : translation.kernels) kernels[name] = sim::find_kernel(module, name);
  }

  std::string source;
  GpuDescription gpu;
  sim::Translation translation;
  sim::HostModule module;
  std::map<std::string, sim::KernelInfo> kernels;
};

SimulatedModule::SimulatedModule(const std::string& source, const GpuDescription& gpu,
                                 const std::filesystem::path& cache_folder)
    : state_(std::make_unique<State>(source, gpu, sim::HostCompiler(), cache_folder)) {}

SimulatedModule::~SimulatedModule() = default;

void SimulatedModule::launch(const SimulatedLaunch& launch) const {
  const auto kernel = state_->kernels.find(launch.function);
  const std::string refusal = kernel == state_->kernels.end() ? "the source has no such __global__ function"
                                                              : find_refusal(launch, kernel->second, state_->gpu);
  if (!refusal.empty()) fail(Code::Crash, fmt::format("the chip would not launch '{}': {}", launch.function, refusal));
  const DefaultFloatMode mode;
  try {
    sim::Machine({&state_->gpu, &state_->source, &state_->translation, &state_->module, &kernel->second}, launch).run();
  } catch (const std::bad_alloc&) {
    fail(Code::Resources, fmt::format("there is not enough memory to simulate '{}'", launch.function), {},
         "use smaller sizes");
  }
}

}  // namespace tw
