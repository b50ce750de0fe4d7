#pragma once

#include "lang/module.h"
#include "lang/scope.h"
#include "lang/syntax.h"
#include "program/program.h"

namespace tw::lang {

/// A type parameter that `types` lacks is taken to be unknown: the errors are real, but the result is of no use.
Program elaborate_kernel(const KernelSyntax& kernel, const FunctionTable& functions, const TypeArguments& types);

}  // namespace tw::lang
