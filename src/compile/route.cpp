#include "compile/route.h"

#include <bit>

namespace tw {

Route route_to(const Target& target) {
  if (target.kind == TargetKind::Cpu || target.kind == TargetKind::Interpreter) return Route::Host;
  return target.simulated && target.kind == TargetKind::Cuda ? Route::Simulator : Route::Copies;
}

int alignment_of(const View& view) {
  if (is_empty(view)) return kGpuVectorBytes;
  return 1 << std::countr_zero(reinterpret_cast<uintptr_t>(view.data) | uintptr_t{kGpuVectorBytes});
}

bool is_used_in_place(const View& view, bool is_result, Route route) {
  if (route == Route::Simulator && alignment_of(view) < view.element_bytes) return false;
  return is_result || route == Route::Copies ? is_dense(view) : is_addressable(view);
}

GpuArgument passing_of(const View& view, bool is_result, Route route) {
  if (route == Route::Copies || !is_used_in_place(view, is_result, route)) return {};
  return {.alignment = alignment_of(view)};
}

}  // namespace tw
