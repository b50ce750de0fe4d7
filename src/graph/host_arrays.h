#pragma once

#include <cstddef>

#include "runtime/view.h"

namespace tw::graph {

/// As `copy_to_dense` and `copy_from_dense`, in one piece where the view is dense.
void gather(const View& from, std::byte* to);
void scatter(const std::byte* from, const View& to);

/// Makes `copy` a dense copy of `array`, and says whether any bit of it changed. Where none does, it only reads.
bool refresh(const View& array, std::byte* copy);

}  // namespace tw::graph
