#pragma once

#include <string>

#include "schedule/transforms.h"

namespace tw {

/// Computes a maximum and the sums that depend on it in one loop, each turn of which does `size` points of their
/// reduced axis, and of the scores. Turns that a mask hides wholly are left out.
///
///     TOP_start, SUM_start...
///     for LOOP:
///       the scores, TOP_next, TOP_shift, TOP_decay, TOP, TOP_weight, then SUM_decay and SUM_terms for each sum
///     what depends on them, with SUM_scale and SUM for each sum
void online(TileProgram& program, const AxisName& axis, int64_t size, const std::string& loop_name);

}  // namespace tw
