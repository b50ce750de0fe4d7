#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <vector>

#include "graph/plan.h"

namespace tw::graph {

/// A transfer, and the step before which it is made.
struct TransferSite {
  const Step* before = nullptr;  // null for the end of the run
  size_t buffer = 0;
  Direction direction = Direction::Upload;
  size_t space = kHost;  // the device

  auto operator<=>(const TransferSite&) const = default;
};

/// How often each thing happens in a run. The counts saturate.
struct Forecast {
  std::map<TransferSite, int64_t> transfers;
  std::vector<int64_t> calls;     // of each task
  std::vector<SpaceSet> current;  // where each buffer is afterwards
};

/// Follows a run without making it, in a time that does not grow with `turns`. Every array has changed on the host; but
/// after an `earlier` run, constants and state are where that left them. Fails as `check_reads` does.
Forecast forecast(const Plan& plan, const std::vector<int64_t>& turns, const Forecast* earlier = nullptr);

/// Fails with `name` if a task would read a buffer that holds nothing, or an array would be left with nothing.
void check_reads(const Plan& plan, const std::vector<int64_t>& turns);

}  // namespace tw::graph
