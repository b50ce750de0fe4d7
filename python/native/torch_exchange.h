#pragma once

#include <nanobind/ndarray.h>

#include <optional>
#include <span>

#include "runtime/memory.h"
#include "support.h"

// PyTorch's tensors by DLPack's table of C functions, which takes a tenth of the time of a capsule. Anything unusual
// gets no answer here, and goes the general way.
namespace tw::python {

/// A plain tensor that a kernel may read. The description lasts until Python code runs.
std::optional<nb::dlpack::dltensor> describe_torch_tensor(nb::handle object);

/// A tensor in the host's memory that takes over `block`, if `like` is a plain one.
nb::object make_torch_tensor(Block& block, nb::dlpack::dtype type, std::span<const int64_t> shape, nb::handle like);

}  // namespace tw::python
