#pragma once

#include <cstdint>
#include <optional>

#include "target/gpu_plan.h"

namespace tw {

/// A subscript that generated code found out of range.
struct IndexFailure {
  int64_t site = 0;
  int64_t value = 0;
};

inline std::optional<IndexFailure> index_failure_of(const GpuFailure& report) {
  if (report.site_plus_one == 0) return std::nullopt;
  return IndexFailure{.site = static_cast<int64_t>(report.site_plus_one - 1), .value = report.value};
}

}  // namespace tw
