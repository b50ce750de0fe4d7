#include "tile/edges.h"

#include <algorithm>

#include "expr/simplify.h"

namespace tw {
namespace {

/// The edge is at most this small a part of the range.
constexpr int64_t kEdgeDivisor = 8;

bool is_seldom_negative(const Expr& slack) {
  const Interval range = simplify(slack)->range;
  return range.is_bounded() && range.highest > 0 && -range.lowest <= range.highest / kEdgeDivisor;
}

std::optional<Unwrapped> if_usual(Unwrapped candidate) {
  return std::ranges::all_of(candidate.slacks, is_seldom_negative) ? std::optional(std::move(candidate)) : std::nullopt;
}

bool is_index(const Expr& expr) { return expr.type() == ScalarType::I64 && !contains(expr, Op::Load); }

}  // namespace

std::optional<Unwrapped> unwrapped(const Expr& subscript) {
  if (!is_index(subscript)) return std::nullopt;
  if (subscript.op() == Op::Mod && as_integer(subscript[1]) > 1) {
    // The simplifier may have added the divisor to a constant.
    for (const Expr& value : {subscript[0], subscript[0] - subscript[1]}) {
      if (auto usual = if_usual({.value = value, .slacks = {value, subscript[1] - 1 - value}})) return usual;
    }
  }
  if (subscript.op() != Op::Select || subscript[0].op() != Op::Le || !is_index(subscript[0][0])) return std::nullopt;
  const Expr slack = subscript[0][1] - subscript[0][0];
  if (auto usual = if_usual({.value = subscript[1], .slacks = {slack}})) return usual;
  return if_usual({.value = subscript[2], .slacks = {index_constant(-1) - slack}});
}

Expr without_edges(const Expr& subscript) {
  return simplify(rewrite(subscript, [](const Expr& node) {
    if (const std::optional<Unwrapped> usual = unwrapped(node)) return usual->value;
    if ((node.op() != Op::Min && node.op() != Op::Max) || !is_index(node)) return node;
    for (size_t side = 0; side < 2; ++side) {
      const Expr excess = node[side] - node[1 - side];
      if (as_integer(node[1 - side]) && is_seldom_negative(node.op() == Op::Max ? excess : index_constant(0) - excess))
        return node[side];
    }
    return node;
  }));
}

}  // namespace tw
