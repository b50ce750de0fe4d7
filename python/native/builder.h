#pragma once

#include "support.h"

namespace tw::python {

/// Fills `_native.builder`, on which the package's expressions and tensors stand.
void define_builder(nb::module_ module);

}  // namespace tw::python
