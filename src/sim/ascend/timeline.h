#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sim/ascend/simulator.h"

namespace tw::sim::ascend {

constexpr size_t kEventIds = 4;

/// What one core did, in an order in which it can have happened.
struct Event {
  enum class Kind : uint8_t { Issue, Work, Barrier, Set, Wait, Drain };
  Kind kind = Kind::Issue;
  Pipe pipe = Pipe::S;
  uint8_t flag = 0;
  float cycles = 0;  // for Issue and Drain, of the scalar unit's own work since the last of those
  float latency = 0;
  float bytes_read = 0;
};

using Timeline = std::vector<Event>;

/// Adds a launch's cycles to the estimate, and each pipe's busy cycles to its use.
void add_launch(std::span<const Timeline> instances, const AscendDescription& chip, double read_rate,
                CycleEstimate& estimate);

}  // namespace tw::sim::ascend
