#pragma once

#include "schedule/lookup.h"

namespace tw {

/// Puts a definition into the body of a loop, before its first reader there, with a buffer and axes that span just the
/// box that a turn reads. Each subscript of its target is an axis or 0, and its buffer is allocated nowhere.
void place_in_loop(TileOp definition, const Place& loop);

}  // namespace tw
