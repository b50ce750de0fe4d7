#pragma once

#include <functional>

#include "expr/expr.h"
#include "program/isl_handle.h"

namespace tw::isl {

/// Gives the value that a name stands for.
using Lookup = std::function<Expr(const Name&)>;

/// What isl's generator of code has made, as an expression of ours.
Expr expression_of(const Handle<isl_ast_expr>& expr, const Lookup& lookup);
/// The same as a `bool`.
Expr condition_of(const Handle<isl_ast_expr>& expr, const Lookup& lookup);

}  // namespace tw::isl
