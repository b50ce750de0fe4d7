#pragma once

#include "support.h"

namespace tw::python {

/// Adds the class `Graph`, which `tilewright.Graph` wraps.
void add_graph_type(nb::module_& module);

}  // namespace tw::python
