#pragma once

#include <optional>
#include <vector>

#include "program/routine.h"

namespace tw {

struct Addend {
  StepId value = 0;
  bool is_negated = false;
};

/// What an update of a float adds to its target's old value; nothing unless it has that form.
std::vector<Addend> addends_of(const Routine& routine, const UpdateAction& update);

/// Whether an update of a float multiplies or divides its target's old value.
bool is_scaling(const Routine& routine, const UpdateAction& update);

/// How a statement with updates falls apart into slices that can run alone. In a matrix product written as loops, each
/// element of the result is a slice: it needs one iteration of the loops over its row and its column.
struct Slicing {
  std::vector<bool> is_written;  // for each of the routine's tensors
  std::vector<bool> is_private;  // the same: a `var` that the statement defines
  /// For each step that is the index of a loop across slices, its dimension in the one tensor that is written.
  std::vector<std::optional<size_t>> dimension_of;
};

Slicing find_slicing(const Routine& routine);

}  // namespace tw
