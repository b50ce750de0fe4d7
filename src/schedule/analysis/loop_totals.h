#pragma once

#include <optional>
#include <vector>

#include "tile/tile_ir.h"

namespace tw {

/// A tensor or a `var` into which several turns of a loop accumulate, and with which the loop does nothing else.
struct LoopTotal {
  Buffer buffer;
  ReduceKind kind = ReduceKind::Sum;
  Expr element;  // the Load, if all the terms go to one element that is in range

  /// What a part of it starts from.
  [[nodiscard]] Expr identity() const;
};

/// The totals of a loop, if patterns in the subscripts show that its turns share nothing else.
std::optional<std::vector<LoopTotal>> find_totals(const TileStatement& statement);

}  // namespace tw
