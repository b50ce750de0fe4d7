#pragma once

#include <string>
#include <vector>

#include "lower/ascend/core_builder.h"

namespace tw::ascend {

/// The lanes of one repeat on 32-bit elements.
constexpr int64_t kWordLanes = 64;
constexpr int64_t kMostRepeats = 255;

/// The instruction for an operation on two vectors or on one, whether or not a chip has it; or nothing.
const char* vector_instruction(Op op);

/// One instruction on dense elements: the result's address, the operands', and then any scalar. The lanes that pad its
/// last repeat compute junk.
void lanewise(CoreBuilder& builder, std::string name, std::vector<Operand> operands, int64_t elements);

/// Sets dense elements of up to 32 bits to a constant.
void duplicate(CoreBuilder& builder, const Buffer& buffer, const Expr& constant, int64_t elements);

/// Sets the elements of a row from `begin` to `end`, and no others. `value` is a constant, or is read in the open
/// piece.
void fill(CoreBuilder& builder, const Buffer& buffer, const Expr& row_offset, const Expr& begin, const Expr& end,
          const Expr& value);

/// Runs `body` on only the first lanes of each repeat.
void with_lanes(CoreBuilder& builder, const Expr& count, const CoreBuilder::Body& body);

}  // namespace tw::ascend
