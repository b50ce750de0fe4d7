#pragma once

#include <functional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "expr/expr.h"

namespace tw {

template <typename Value>
using ExprMap = std::unordered_map<Expr, Value, ExprHash>;
using ExprSet = std::unordered_set<Expr, ExprHash>;

/// Calls `action` once for each distinct subexpression, operands first.
void visit(const Expr& root, const std::function<void(const Expr&)>& action);

/// Rebuilds from the leaves up: `rule` sees each node with its operands already rewritten, and returns it or another.
Expr rewrite(const Expr& root, const std::function<Expr(const Expr&)>& rule);

/// Replaces each subexpression that is a key, outermost first, and does not look into the replacements.
Expr substitute(const Expr& root, const ExprMap<Expr>& replacements);

/// The distinct subexpressions with this operation, operands first.
std::vector<Expr> collect(const Expr& root, Op op);

/// The variables that no reduction in `root` binds, oldest first.
std::vector<Var> free_vars(const Expr& root);

bool uses(const Expr& root, const Var& var);
bool reads(const Expr& root, const Buffer& buffer);

/// Whether evaluating `root` is sure to evaluate `part`, whichever way its conditions go.
bool always_evaluates(const Expr& root, const Expr& part);

}  // namespace tw
