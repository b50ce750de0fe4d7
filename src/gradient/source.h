#pragma once

#include <string>

#include "gradient/steps.h"

namespace tw::gradient {

/// The kernel as text that elaborates to the same values in the same types. Sizes keep their names, and one that no
/// parameter's dimension gives is declared. Fails with `limit`.
std::string source_of(const PureKernel& kernel);

/// Whether a call gives the size by the shape of an argument.
bool is_given_by_shape(const Size& size, const std::vector<Buffer>& parameters);

}  // namespace tw::gradient
