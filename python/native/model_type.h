#pragma once

#include "support.h"

namespace tw::python {

/// Adds `Model`, the engine of `tilewright.onnx.Model`.
void add_model_type(nb::module_& module);

}  // namespace tw::python
