#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "builder/formula.h"

namespace tw::builder {

std::string to_text(const FormulaRef& formula);
/// A placeholder as a parameter, and any other tensor as its statements.
std::string to_text(const TensorRef& tensor);

/// The kernel that computes `outputs`. Without a name it takes its first output's. Fails with `name`, `type` or
/// `limit`.
std::string kernel_source(std::string_view name, const std::vector<TensorRef>& inputs, std::vector<TensorRef> outputs);

}  // namespace tw::builder
