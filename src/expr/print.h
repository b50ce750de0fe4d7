#pragma once

#include <string>

#include "expr/expr.h"

namespace tw {

/// The expression in the language's syntax, with no needless parentheses. Operations that the language lacks are
/// written as calls, such as `read(A, offset, mask)`. Past a few thousand characters the rest is shown as `...`.
std::string to_string(const Expr& expr);

}  // namespace tw
