#pragma once

#include <span>

#include "operand.h"
#include "target/gpu_plan.h"
#include "target/target.h"

namespace tw::python {

/// How a call's tensors reach its code.
enum class Route : uint8_t {
  Host,       // code on the CPU uses them where they lie
  Simulator,  // likewise, where a GPU could
  Copies,     // they are in the host's memory, and go to a GPU or an OpenCL device, dense
  Gpu,        // they are on a GPU
};

/// The first operand that is on a GPU, or null. Fails with `device` unless all others are there too, except for scalars
/// that are only read.
const Operand* find_gpu_operand(std::span<const Operand> operands);

/// For tensors in the host's memory.
Route route_to(const Target& target);

/// Whether code takes an operand where it lies, and not through a dense stand-in.
bool is_used_in_place(const Operand& operand, bool is_result, Route route);

GpuArgument passing_of(const Operand& operand, bool is_result, Route route);

}  // namespace tw::python
