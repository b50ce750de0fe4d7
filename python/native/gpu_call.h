#pragma once

#include <span>

#include "call.h"
#include "operand.h"

namespace tw::python {

/// Runs a plan on operands that are on a GPU: the arguments, then the results. Each absent result is made by the
/// library of `like`, and becomes that operand's `made`.
void call_on_gpu(const Plan& plan, std::span<Operand> operands, nb::handle like, Arena& arena);

/// Copies all the bytes that an operand on a GPU spans, once its library's work on it is done.
void download(const Operand& operand, std::byte* host);

}  // namespace tw::python
