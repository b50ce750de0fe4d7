#pragma once

#include "compile/kernel.h"
#include "support.h"

namespace tw::python {

/// Creates the class `tilewright.Kernel`, once.
nb::object make_kernel_type();

struct CallableKernel;

/// What an instance holds.
CallableKernel& callable_of(nb::handle kernel);

/// An instance of it. `reduction` is what its `__reduce__` returns.
nb::object make_kernel(SourceFile source, KernelOptions options, bool has_target, nb::handle reduction);

/// The scheduled loops of an instance, for dense arguments of these shapes.
nb::object emit_loops(nb::handle kernel, const nb::list& shapes, const nb::dict& sizes);

}  // namespace tw::python
