#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tile/tile_ir.h"

namespace tw {

/// The simplified distance, in elements, from element 0 of its buffer to the one that a Load names.
Expr element_offset(const Expr& access);

/// The distance in elements that a Load moves for each step of `index`, if that is a constant.
std::optional<int64_t> access_stride(const Expr& access, const Var& index);

/// Whether the ranges of the variables alone keep every subscript of a Load inside its tensor.
bool is_always_in_range(const Expr& access);

/// Whether `expr` may be evaluated where the guards around it would have skipped it.
bool is_safe_without_guards(const Expr& expr);

/// Roughly the vector instructions that one evaluation of `expr` takes, leaving out loads and index arithmetic.
int64_t arithmetic_cost(const Expr& expr);

/// A part of an operation's value that can be staged in a buffer of its own.
struct Operand {
  std::string name;  // the first tensor that it reads, with a `'` for each earlier operand that has the same
  Expr value;
};

/// The largest parts of the value that read memory and either leave out a parallel axis, or are one guarded access. For
/// `(A[i, k] - Zero[i]) * B[k, j]` they are `A[i, k] - Zero[i]` and `B[k, j]`.
std::vector<Operand> operands_of(const TileOp& op);

/// Whether some operand is the same along one parallel axis and another operand along another, as in a matrix product.
bool is_contraction(const TileOp& op);

}  // namespace tw
