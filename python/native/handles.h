#pragma once

#include "builder/formula.h"

namespace tw::python {

/// Python holds the reference itself, so that it never owns a node alone.
struct FormulaHandle {
  builder::FormulaRef node;
};

struct TensorHandle {
  builder::TensorRef node;
};

}  // namespace tw::python
