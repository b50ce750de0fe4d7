#pragma once

#include <cstddef>
#include <span>

#include "api/internals.h"

namespace tw {

/// Whether the integer type holds an integer.
bool fits(tilewright::Internals::Number number, ScalarType type);

/// The number at `position` as its parameter takes it. There is an argument for each parameter. Fails with `type`
/// rather than truncate a float or wrap an integer.
tilewright::Internals::Number convert_number(const KernelSignature& kernel,
                                             std::span<const tilewright::Argument> arguments, size_t position);

}  // namespace tw
