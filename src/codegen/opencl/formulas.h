#pragma once

#include <string>
#include <string_view>

#include "expr/op.h"
#include "support/scalar_type.h"
#include "target/opencl_description.h"

namespace tw::opencl {

/// Whether OpenCL lacks this operation on floats, or allows its own more than 4 ulp. It is then a function that is
/// printed from the formula in `lower/math`.
bool has_formula(Op op);
std::string formula_name(Op op, ScalarType type);
bool is_formula_name(std::string_view name);

/// The functions of that kind that `code` calls.
std::string formulas_for(std::string_view code, const OpenClDescription& device);

}  // namespace tw::opencl
