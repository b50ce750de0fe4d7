#pragma once

#include "support.h"

namespace tw::python {

/// Adds the class `Maths`: what a kernel computes, for questions that need no target.
void add_maths_type(nb::module_& module);

}  // namespace tw::python
