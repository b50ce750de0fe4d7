#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "target/gpu_plan.h"
#include "target/target.h"

namespace tw {

/// Global memory that a launch may touch. Any other access is a fault.
struct SimulatedRegion {
  std::string name;
  std::byte* begin = nullptr;
  size_t bytes = 0;
  bool writable = false;
};

struct SimulatedLaunch {
  std::string function;
  int64_t blocks = 1;
  int threads = 1;
  int64_t shared_bytes = 0;
  int cluster = 1;
  std::span<void* const> parameters;  // the address of each, as for `cuLaunchKernel`
  std::span<const SimulatedRegion> regions;
  uint64_t seed = 0;  // chooses the order of warps
};

/// CUDA C++ source, inline PTX and all, compiled by the host's compiler to run on this machine's memory.
class SimulatedModule {
 public:
  /// Fails with `device` when there is no host compiler. An empty `cache_folder` keeps nothing.
  SimulatedModule(const std::string& source, const GpuDescription& gpu, const std::filesystem::path& cache_folder);
  ~SimulatedModule();
  SimulatedModule(const SimulatedModule&) = delete;
  SimulatedModule& operator=(const SimulatedModule&) = delete;
  SimulatedModule(SimulatedModule&&) = delete;
  SimulatedModule& operator=(SimulatedModule&&) = delete;

  /// Runs a launch to its end; any thread may call it. A race, a deadlock, a stray access or a launch that the chip
  /// would refuse is a `crash` error that says which thread did what.
  void launch(const SimulatedLaunch& launch) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The simulator's own encoding of a tensor map. Fails with `crash` where the driver would refuse.
void encode_simulated_tensor_map(const TensorMapShape& shape, std::byte* base, std::span<std::byte, 128> encoded);

}  // namespace tw
