#pragma once

#include "expr/expr.h"

namespace tw::gradient {

/// Whether a float operation is constant between its jumps, as `floor` is.
bool is_stepped(Op op);

/// The part of the gradient `incoming` of an elementwise `node` that goes to one of its operands. `value` equals the
/// node, and may be cheaper. The node is no `Min`, `Max` or `Select`, which are branches, and is not stepped.
Expr chain_rule(const Expr& node, size_t operand, const Expr& value, const Expr& incoming);

}  // namespace tw::gradient
