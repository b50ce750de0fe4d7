#pragma once

#include <optional>

#include "expr/expr.h"

namespace tw {

/// A Reduce with another `ExprNode::factor_type`.
inline Expr with_factor_type(const Expr& reduction, std::optional<ScalarType> type) {
  if (reduction->factor_type == type) return reduction;
  ExprNode node = *reduction.node();
  node.factor_type = type;
  return make_expr(std::move(node));
}

}  // namespace tw
