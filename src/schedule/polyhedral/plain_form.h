#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "program/affine_translator.h"
#include "tile/names.h"
#include "tile/tile_ir.h"

namespace tw::polyhedral {

/// Why a statement has no plain form, or nothing if it has one.
std::string find_obstacle(const TileStatement& statement, AffineTranslator& translator);

/// The same work as loops with affine bounds and branches with affine conditions, around operations on one element. A
/// reduction becomes a loop that accumulates in a local, unless all bounds in and around its operation are constant. A
/// branch on data becomes a choice in each value.
TileBlock to_plain_form(std::span<const TileStatement> region, AffineTranslator& translator, NameSupply& names);

/// Gives each turn of a loop its own copy of a tensor that it always writes before it reads. The last turn's is copied
/// back.
void privatize_tensors(TileBlock& plain, std::span<const TileLoop* const> around, uint64_t budget, NameSupply& names);

/// Moves all locals to the outermost block, each with a dimension for as many of the loops around it as `most_elements`
/// allows, innermost first. The turns of those loops then no longer conflict through it.
/// Gives, for each, how many loops were around it.
std::map<Buffer, size_t> expand_locals(TileBlock& plain, int64_t most_elements);
/// The elements of the largest tensor, or a number that is small in any case.
int64_t most_elements_in(const TileBlock& plain);
/// The values of `most_elements` that are worth trying, largest first. The first frees the most loops, but is
/// affordable only if the schedule shrinks the arrays again.
std::vector<int64_t> expansion_limits(const TileBlock& plain);
/// Whether the locals of a block take far more memory than the other tensors that it touches.
bool has_outsized_locals(const TileBlock& scheduled, int64_t threads);

/// Replaces each access to `buffer` in the operations of a block.
void redirect(TileBlock& block, const Buffer& buffer, const std::function<Expr(const Expr&)>& replacement);

}  // namespace tw::polyhedral
