#pragma once

#include <span>

#include "compile/route.h"
#include "operand.h"

namespace tw::python {

/// The first operand that is on a GPU, or null. Fails with `device` unless all others are there too, except for scalars
/// that are only read.
const Operand* find_gpu_operand(std::span<const Operand> operands);

/// Whether code takes an operand where it lies, and not through a dense stand-in.
bool is_used_in_place(const Operand& operand, bool is_result, Route route);

GpuArgument passing_of(const Operand& operand, bool is_result, Route route);

}  // namespace tw::python
