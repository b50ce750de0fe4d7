#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "compile/kernel.h"
#include "runtime/view.h"

namespace tw {

/// What a warm call needs, worked out once for a signature.
struct CallPlan {
  struct Result {
    ScalarType type = ScalarType::F32;
    std::vector<int64_t> shape;
    int64_t bytes = 0;
  };

  std::shared_ptr<const Specialization> specialization;
  std::vector<Result> results;
  int64_t scratch_bytes = 0;
};

std::shared_ptr<const CallPlan> plan_call(const Kernel& kernel, const Signature& signature);

/// A tensor as a signature holds it. One that is not used in place reaches the code as a dense copy.
Argument describe_argument(ScalarType type, const View& view, bool is_in_place);

}  // namespace tw
