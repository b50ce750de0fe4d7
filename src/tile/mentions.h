#pragma once

#include <functional>
#include <span>
#include <string>

#include "tile/tile_ir.h"

// A step may ask these of every statement in a program of thousands, so they gather nothing and allocate nothing.
namespace tw {

/// Whether one of `accesses_of` is to this buffer, or to one of these.
bool touches(const TileOp& op, const Buffer& buffer);
bool touches(const TileStatement& statement, const Buffer& buffer);
bool touches_any(const TileStatement& statement, std::span<const Buffer> buffers);

/// Calls `action` with the name of each operation, axis, loop and local.
void for_each_name(const TileStatement& statement, const std::function<void(const std::string&)>& action);
void for_each_name(const TileBlock& block, const std::function<void(const std::string&)>& action);

}  // namespace tw
