#pragma once

#include <vector>

#include "lang/scope.h"
#include "lang/syntax.h"

namespace tw::lang {

/// The `fn`s by name. Each is checked as far as it can be without its arguments, whether it is called or not, and none
/// is recursive.
FunctionTable declare_functions(const std::vector<FunctionSyntax>& functions);

}  // namespace tw::lang
