#pragma once

#include "support.h"

namespace tw::python {

/// Fills `_native.ops`, on which `tilewright.ops` stands.
void define_operators(nb::module_ module);

}  // namespace tw::python
