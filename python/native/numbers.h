#pragma once

#include <span>
#include <string_view>

#include "lang/module.h"
#include "operand.h"

namespace tw::python {

/// Notes an operand whose object is a number, and says whether it is. Its value waits for `convert_numbers`.
bool read_number(Operand& operand);

/// Gives each number its parameter's type, and memory that holds its value. A type parameter follows the tensors, or
/// else the widest number. Fails with `type` rather than truncate a float or wrap an integer.
void convert_numbers(const KernelSignature& kernel, std::span<Operand> arguments, Arena& arena);

/// Whether it is an integer of Python's or NumPy's.
bool is_integer_object(nb::handle object);
int64_t read_size(std::string_view name, nb::handle value);

}  // namespace tw::python
