#pragma once

#include <optional>
#include <span>

#include "operand.h"

namespace tw::python {

/// Comes before the rest. It is not part of the module's import, so that the command starts without NumPy.
void import_numpy();

/// Reads an operand whose object is a NumPy array, and says whether it is.
bool read_numpy_array(Operand& operand, Arena& arena);

/// The type of a NumPy scalar, unless it is anything else or has a type that the language lacks.
std::optional<ScalarType> numpy_scalar_type(nb::handle object);

/// A dense array that owns `block`.
nb::object make_numpy_array(Block block, ScalarType type, std::span<const int64_t> shape);

/// Comes before `make_numpy_array`, and fails if NumPy cannot hold such an array.
void require_numpy_array(ScalarType type, std::span<const int64_t> shape, const std::string& name);

}  // namespace tw::python
