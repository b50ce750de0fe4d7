#include "compile/call_plan.h"

namespace tw {

std::shared_ptr<const CallPlan> plan_call(const Kernel& kernel, const Signature& signature) {
  auto plan = std::make_shared<CallPlan>();
  plan->specialization = kernel.prepare_call(signature);
  plan->scratch_bytes = plan->specialization->scratch_bytes();
  for (const Buffer& result : plan->specialization->program().results) {
    const std::vector<int64_t> shape = extents_of(result);
    plan->results.push_back({result->type, shape, dense_bytes(shape, bytes_of(result->type))});
  }
  return plan;
}

Argument describe_argument(ScalarType type, const View& view, bool is_in_place) {
  ArgumentLayout layout{{view.shape.begin(), view.shape.end()}, {}};
  if (is_in_place) {
    for (const int64_t stride : view.byte_strides) layout.strides.push_back(stride / view.element_bytes);
  }
  return {type, std::move(layout)};
}

}  // namespace tw
