#pragma once

#include <vector>

#include "program/open_program.h"

namespace tw {

/// One range for each open size.
using SizeRanges = std::vector<SizeRange>;

struct SizeLadder {
  /// They do not overlap, and rise. Each is narrow enough for one schedule, but for those without an upper end.
  std::vector<SizeRanges> rungs;
  /// Whether they leave out sizes that a call may have: those at which something is empty, or that are enormous.
  bool has_gaps = false;
};

/// With `is_whole`, one rung takes the place of all.
SizeLadder plan_ladder(const OpenProgram& open, bool is_whole);

}  // namespace tw
