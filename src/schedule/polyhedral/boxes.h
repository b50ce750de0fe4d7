#pragma once

#include "schedule/polyhedral/generator.h"

namespace tw::polyhedral {

// A GPU's contraction takes a box of terms, and operands that stay as they are. These bring triangular products to
// that.

/// Points an accumulation at a copy of its target's tensor, where it reads many times what the region has yet to write.
void copy_overwritten_operands(TileBlock& plain, std::span<const TileLoop* const> around, uint64_t budget,
                               NameSupply& names);

/// Appends a contraction over a triangle as one over the box around it, in which a guard drops the other terms and the
/// other results are not used. False, with nothing done, for any other part, or one that leaves most of its box empty.
bool add_boxed_contraction(TileBlock& out, const Part& part, const isl::Set& context, Generator& generator);

}  // namespace tw::polyhedral
