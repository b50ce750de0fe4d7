#pragma once

#include "tile/names.h"
#include "tile/tile_ir.h"

namespace tw {

/// Makes the short branches on data in a loop that is to have lanes store whichever way they go, putting back what was
/// there: a masked store takes many times as long on some processors. No other thread may touch those elements.
void predicate_stores(TileStatement& statement, NameSupply& names);

}  // namespace tw
