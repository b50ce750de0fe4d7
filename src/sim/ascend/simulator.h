#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "runtime/code.h"
#include "runtime/index_failure.h"
#include "target/ascend.h"

namespace tw {

/// A dense argument or result in the host's memory.
struct AscendTensor {
  std::string name;
  std::span<std::byte> bytes;
  int element_bytes = 1;
  bool is_read = true;
  bool is_written = false;
};

/// What a model of the chip expects of one call. Nothing in it was measured.
struct CycleEstimate {
  double cycles = 0;
  double seconds = 0;
  std::array<double, kPipes> pipe_use{};  // the share of those cycles, on all the chip's cores, that each is busy
};

struct AscendOutcome {
  std::optional<IndexFailure> failure;
  CycleEstimate estimate;
};

/// CCE source, compiled by the host's compiler to run on a model of the chip.
class SimulatedAscend {
 public:
  /// Fails with `device` if the source was made for another chip. `cache_folder` is that of compiled code, or empty.
  SimulatedAscend(GpuCode code, const AscendDescription& chip, const std::string& cache_folder);
  ~SimulatedAscend();
  SimulatedAscend(const SimulatedAscend&) = delete;
  SimulatedAscend& operator=(const SimulatedAscend&) = delete;
  SimulatedAscend(SimulatedAscend&&) = delete;
  SimulatedAscend& operator=(SimulatedAscend&&) = delete;

  /// One call, on the parameters and then the results; any thread may make it. What a chip might get wrong is a `crash`
  /// error. `seed` chooses the order of cores and of pipes.
  [[nodiscard]] AscendOutcome run(std::span<const AscendTensor> tensors, uint64_t seed = 0) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tw
