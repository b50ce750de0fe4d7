#pragma once

#include "program/program.h"

namespace tw {

/// The last step of `specialize`: proves each subscript in range, or wraps it in `Checked` and adds its site to
/// `program.checks`, or fails with `bounds`. Equal subscripts of one dimension in one statement are treated alike.
void prove_or_check_bounds(Program& program);

}  // namespace tw
