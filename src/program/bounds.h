#pragma once

#include <vector>

#include "program/open_program.h"

namespace tw {

/// The last step of `specialize`: proves each subscript in range, or wraps it in `Checked` and adds its site to
/// `program.checks`, or fails with `bounds`. Equal subscripts of one dimension in one statement are treated alike.
/// A subscript that is out of range for some values of the open sizes gives a rule that refuses them instead.
std::vector<SizeRule> prove_or_check_bounds(Program& program);

}  // namespace tw
