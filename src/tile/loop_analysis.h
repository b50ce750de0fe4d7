#pragma once

#include <unordered_set>

#include "tile/tile_ir.h"

namespace tw {

/// The targets of all the operations in a statement.
std::unordered_set<Buffer> buffers_written_by(const TileStatement& statement);

/// Whether the turns of a loop statement may run at once: of each tensor that it writes, each turn keeps to a slice of
/// its own, or all make the same atomic update.
bool has_independent_turns(const TileStatement& statement);

/// Whether the bounds of a loop depend on no data, so that a host can count its turns.
bool has_static_bounds(const TileLoop& loop);

/// Whether the condition of a branch statement gives the same answer anywhere inside it.
bool has_stable_condition(const TileStatement& statement);

}  // namespace tw
