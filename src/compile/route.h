#pragma once

#include <cstdint>

#include "runtime/view.h"
#include "target/gpu_plan.h"
#include "target/target.h"

namespace tw {

/// How a call's tensors reach its code.
enum class Route : uint8_t {
  Host,       // code on the CPU uses them where they lie
  Simulator,  // likewise, where a simulated GPU could
  Copies,     // they are in the host's memory, and dense copies go to a device
  Gpu,        // they are on a GPU
};

/// For tensors in the host's memory.
Route route_to(const Target& target);

/// Of element 0, up to `kGpuVectorBytes`.
int alignment_of(const View& view);

/// Whether code takes a tensor where it lies, and not through a dense stand-in.
bool is_used_in_place(const View& view, bool is_result, Route route);

/// For all but a scalar that goes by value.
GpuArgument passing_of(const View& view, bool is_result, Route route);

}  // namespace tw
