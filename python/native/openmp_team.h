#pragma once

#include "support.h"

namespace tw::python {

/// Adds `borrow_team(library)`, which finds the OpenMP runtime of a loaded library, and `on_team(kernel, arguments,
/// sizes)`, a call whose parallel loops run on that runtime's threads. Without one, they run on the pool as ever.
void define_openmp_team(nb::module_& module);

}  // namespace tw::python
