#pragma once

#include <span>

#include "operand.h"

namespace tw::python {

/// A function of the module `tilewright._dlpack`.
nb::object dlpack_helper(const char* name);

/// Reads an operand whose object has DLPack, and says whether it has.
bool read_dlpack_tensor(Operand& operand, Arena& arena);

/// A dense tensor that owns `block`, of the same library as `like`.
nb::object make_dlpack_tensor(Block block, ScalarType type, std::span<const int64_t> shape, nb::handle like);

}  // namespace tw::python
