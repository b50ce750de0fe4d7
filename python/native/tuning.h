#pragma once

#include "support.h"
#include "tune/tune.h"

namespace tw::python {

/// From the words that run the command in this Python.
Launchers read_launchers(nb::handle command);

/// Adds `tune`, and turns the compiler's warnings into Python's.
void define_tuning(nb::module_& module);

}  // namespace tw::python
