#pragma once

#include <vector>

#include "expr/traverse.h"
#include "program/open_program.h"

namespace tw {

/// What `specialize` would check of the sizes, for those that are open, but for bounds. `values` gives each size of
/// the elaborated `program` as a constant or as one of `open`. Fails with `unsupported`.
std::vector<SizeRule> find_size_rules(const Program& program, const ExprMap<Expr>& values,
                                      const std::vector<Size>& open);

/// Whether these values, one for each open size, break no rule.
bool meets_rules(const OpenProgram& open, const std::vector<int64_t>& values);

}  // namespace tw
