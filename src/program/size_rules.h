#pragma once

#include <vector>

#include "expr/traverse.h"
#include "program/open_program.h"
#include "program/specialize.h"

namespace tw {

/// What `specialize` would check of the sizes, for those that are open, but for bounds. `values` gives each size of
/// the elaborated `program` as a constant or as one of `open`. Fails with `unsupported`.
std::vector<SizeRule> find_size_rules(const Program& program, const ExprMap<Expr>& values,
                                      const std::vector<Size>& open);

/// The first that these values break, or null. A rule that needs a size which they leave out is not broken.
const SizeRule* find_broken_rule(const OpenProgram& open, const SizeValues& values);

}  // namespace tw
