#pragma once

#include <optional>

#include "program/program.h"

namespace tw {

/// The one update, perhaps under an `if`, that a loop's body amounts to, where all before its last statement only works
/// out `var`s: `var s = 0; for k < K { s += t }; Y[i] = f(s)` is `Y[i] = f(sum[k < K](t))`.
std::optional<Statement> fold_accumulators(const Statements& body);

}  // namespace tw
