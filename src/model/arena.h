#pragma once

#include <vector>

#include "model/steps.h"

namespace tw::model {

/// Stretches of memory that the results of steps take in turn.
struct ArenaPlan {
  std::vector<int64_t> slot_bytes;
  std::vector<size_t> slot_of;  // for each value that has one

  [[nodiscard]] int64_t total_bytes() const;
};

/// A value takes a whole slot, since OpenCL's buffers have no addresses inside them. On the host the inputs and the
/// outputs are the caller's, and take none.
ArenaPlan plan_arena(const Steps& steps, bool is_on_host);

}  // namespace tw::model
