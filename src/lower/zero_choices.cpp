#include "lower/zero_choices.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "expr/traverse.h"

namespace tw {
namespace {

bool is_zero(const Expr& expr) { return expr.op() == Op::Const && is_float(expr.type()) && expr->value.real() == 0; }
bool is_negative_zero(const Expr& expr) { return is_zero(expr) && std::signbit(expr->value.real()); }

/// `x < 0` as `x <= -least`, `x <= 0` as `x < least`, and so on. Any other condition stays.
Expr beside_zero(const Expr& condition) {
  if (condition.op() == Op::Not) return negation(beside_zero(condition[0]));
  const bool is_strict = condition.op() == Op::Lt;
  if ((!is_strict && condition.op() != Op::Le) || std::ranges::none_of(condition->operands, is_zero)) return condition;
  const ScalarType type = condition[0].type();
  const double least = type == ScalarType::F32 ? double{std::numeric_limits<float>::denorm_min()}
                                               : std::numeric_limits<double>::denorm_min();
  const size_t side = is_zero(condition[0]) ? 0 : 1;
  std::vector<Expr> operands = condition->operands;
  operands[side] = real_constant(type, is_strict == (side == 0) ? least : -least);
  return call(is_strict ? Op::Le : Op::Lt, std::move(operands));
}

Expr protect(const Expr& node) {
  if (node.op() == Op::Min || node.op() == Op::Max) {
    if (std::ranges::none_of(node->operands, is_negative_zero)) return node;
    const size_t side = is_negative_zero(node[0]) ? 0 : 1;
    const Expr& zero = node[side];
    const Expr& other = node[1 - side];
    return select(beside_zero(node.op() == Op::Min ? less_equal(zero, other) : less(other, zero)), zero, other);
  }
  if (node.op() != Op::Select || (!is_zero(node[1]) && !is_zero(node[2]))) return node;
  const Expr& comparison = node[0].op() == Op::Not ? node[0][0] : node[0];
  const bool chooses_operand = std::ranges::count(comparison->operands, is_zero(node[1]) ? node[2] : node[1]) > 0;
  const bool has_sign = std::ranges::any_of(node->operands, is_negative_zero) ||
                        std::ranges::any_of(comparison->operands, is_negative_zero);
  return chooses_operand && has_sign ? select(beside_zero(node[0]), node[1], node[2]) : node;
}

}  // namespace

Expr protect_zero_choices(const Expr& expr) { return rewrite(expr, protect); }

}  // namespace tw
