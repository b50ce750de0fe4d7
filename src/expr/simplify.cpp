#include "expr/simplify.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "expr/linear.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Subscripts are small. Leaving larger sums as they are keeps the time for a long one linear.
constexpr int64_t kLargestCanonicalTree = 400;

/// Keeps well clear of wrapping, so that the rules of true integers hold.
constexpr int64_t kLargestExactMagnitude = int64_t{1} << 61;

bool is_exact(const Expr& expr) { return expr->range.within(-kLargestExactMagnitude, kLargestExactMagnitude); }

std::optional<int64_t> positive_divisor(const Expr& expr, Op op) {
  const std::optional<int64_t> divisor = expr.op() == op ? as_integer(expr[1]) : std::nullopt;
  return divisor > 0 && divisor < kLargestExactMagnitude ? divisor : std::nullopt;
}

/// `divisor * quotient + rest`, with no multiple of the divisor left in `rest`.
struct Division {
  LinearForm quotient;
  LinearForm rest;
};

Division divide_terms(const LinearForm& form, int64_t divisor) {
  Division parts;
  for (const auto& [atom, coefficient] : form.terms) {
    if (coefficient % divisor == 0) {
      parts.quotient.add(atom, coefficient / divisor);
    } else {
      parts.rest.add(atom, coefficient);
    }
  }
  parts.quotient.constant = floor_div(form.constant, divisor);
  parts.rest.constant = floor_mod(form.constant, divisor);
  return parts;
}

/// As `divide_terms`, where the rest is known to lie in [0, divisor).
std::optional<Division> divide_exactly(const LinearForm& form, int64_t divisor) {
  Division parts = divide_terms(form, divisor);
  const Expr rest = to_expr(parts.rest);
  if (!is_exact(rest) || !is_exact(to_expr(parts.quotient))) return std::nullopt;
  const int64_t carry = floor_div(rest->range.lowest, divisor);
  if (carry != floor_div(rest->range.highest, divisor)) return std::nullopt;
  parts.quotient.constant += carry;
  parts.rest.constant -= carry * divisor;
  return parts;
}

/// The quotient or the remainder (`op`) of an exact numerator.
LinearForm divide(Op op, const Expr& numerator, int64_t divisor) {
  const LinearForm form = linear_form(numerator);
  if (const std::optional<Division> parts = divide_exactly(form, divisor)) {
    return op == Op::FloorDiv ? parts->quotient : parts->rest;
  }
  const Division parts = divide_terms(form, divisor);
  const Expr rest = to_expr(parts.rest);
  if (!is_exact(rest)) return linear_form(call(op, {numerator, index_constant(divisor)}));
  LinearForm result = op == Op::FloorDiv ? parts.quotient : LinearForm{};
  // (8 * a + b) // 16 is a // 2 when b is below 8.
  for (const LinearForm::Term& term : parts.rest.terms) {
    const int64_t common = std::gcd(term.coefficient % divisor, divisor);
    const std::optional<Division> digits = common > 1 ? divide_exactly(parts.rest, common) : std::nullopt;
    if (!digits) continue;
    result.add(divide(op, to_expr(digits->quotient), divisor / common), op == Op::FloorDiv ? 1 : common);
    if (op == Op::Mod) result.add(digits->rest);
    return result;
  }
  const std::optional<int64_t> inner = positive_divisor(rest, op);
  if (inner && is_exact(rest[0]) && op == Op::FloorDiv && saturating_mul(*inner, divisor) < kLargestExactMagnitude) {
    result.add(divide(op, rest[0], *inner * divisor));
  } else if (inner && is_exact(rest[0]) && op == Op::Mod && *inner % divisor == 0) {
    result.add(divide(op, rest[0], divisor));
  } else {
    result.add(call(op, {rest, index_constant(divisor)}));
  }
  return result;
}

int64_t count_divisions(const LinearForm& form) {
  return std::ranges::count_if(form.terms, [](const LinearForm::Term& term) {
    return term.atom.op() == Op::FloorDiv || term.atom.op() == Op::Mod;
  });
}

/// Turns `c * (x // c) + x % c` back into `x`, as when fused axes address a dense tensor.
LinearForm recombine(const LinearForm& form) {
  if (count_divisions(form) < 2) return form;
  for (const auto& [atom, coefficient] : form.terms) {
    const std::optional<int64_t> divisor = positive_divisor(atom, Op::Mod);
    if (!divisor || !is_exact(atom[0])) continue;
    LinearForm joined = form;
    joined.add(atom, wrapping_mul(coefficient, -1));
    joined.add(atom[0], coefficient);
    joined.add(divide(Op::FloorDiv, atom[0], *divisor), wrapping_mul(coefficient, -*divisor));
    if (count_divisions(joined) < count_divisions(form)) return recombine(joined);
  }
  return form;
}

/// `0 <= slack`, written with positive coefficients on both sides.
Expr at_least_zero(const LinearForm& slack) {
  const Expr whole = to_expr(slack);
  if (!is_exact(whole)) return {};
  if (whole->range.lowest >= 0 || whole->range.highest < 0) return bool_constant(whole->range.lowest >= 0);
  for (const auto& [atom, sign] : slack.terms) {
    const std::optional<int64_t> divisor = positive_divisor(atom, Op::FloorDiv);
    if (!divisor || (sign != 1 && sign != -1) || count_divisions(slack) != 1 || !is_exact(atom[0])) continue;
    // x // c >= k is x >= c * k, and x // c <= k is x <= c * k + c - 1.
    const Expr others = whole - atom * sign;
    if (!is_exact(others * *divisor)) continue;
    const Expr cleared = others * *divisor + atom[0] * sign + (sign < 0 ? *divisor - 1 : 0);
    if (Expr condition = at_least_zero(linear_form(cleared))) return condition;
  }
  LinearForm left;
  LinearForm right;
  for (const auto& [atom, coefficient] : slack.terms) {
    (coefficient < 0 ? left : right).add(atom, coefficient < 0 ? wrapping_mul(coefficient, -1) : coefficient);
  }
  if (left.terms.empty()) {
    left.constant = wrapping_mul(slack.constant, -1);
  } else {
    right.constant = slack.constant;
  }
  const Expr low = to_expr(left);
  const Expr high = to_expr(right);
  return is_exact(low) && is_exact(high) ? less_equal(low, high) : Expr();
}

/// Nothing, where no rule applies.
Expr simplify_index(const Expr& expr) {
  const Op op = expr.op();
  if (op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Neg) return to_expr(recombine(linear_form(expr)));
  if (expr->operands.size() != 2 || !is_exact(expr[0]) || !is_exact(expr[1])) return {};
  switch (op) {
    case Op::FloorDiv:
    case Op::Mod: {
      const std::optional<int64_t> divisor = positive_divisor(expr, op);
      return divisor ? to_expr(divide(op, expr[0], *divisor)) : Expr();
    }
    case Op::Lt: return at_least_zero(linear_form(expr[1] - expr[0] - 1));
    case Op::Le: return at_least_zero(linear_form(expr[1] - expr[0]));
    case Op::Min:
    case Op::Max: {
      const Interval excess = to_expr(linear_form(expr[1] - expr[0]))->range;
      if (excess.lowest >= 0) return expr[op == Op::Min ? 0 : 1];
      return excess.highest <= 0 ? expr[op == Op::Min ? 1 : 0] : Expr();
    }
    default: return {};
  }
}

Expr simplify_node(const Expr& expr);

bool is_free_to_evaluate(const Expr& expr) {
  return !contains(expr, Op::Load) && !contains(expr, Op::Read) && !contains(expr, Op::Checked) &&
         !contains(expr, Op::Reduce);
}

Expr simplify_select(const Expr& expr) {
  if (const std::optional<int64_t> condition = as_integer(expr[0])) return expr[*condition != 0 ? 1 : 2];
  if (expr[1] == expr[2] && !contains(expr[0], Op::Checked)) return expr[1];
  if (expr.type() != ScalarType::Bool) return expr;
  if (is_integer_constant(expr[2], 0) && is_free_to_evaluate(expr[1])) return simplify_node(both(expr[0], expr[1]));
  if (is_integer_constant(expr[1], 1) && is_free_to_evaluate(expr[2])) return simplify_node(either(expr[0], expr[2]));
  return expr;
}

Expr simplify_logic(const Expr& expr) {
  if (expr.op() == Op::Not) {
    const Expr& inner = expr[0];
    if (inner.op() == Op::Not) return inner[0];
    if ((inner.op() != Op::Lt && inner.op() != Op::Le) || is_float(inner[0].type())) return expr;
    return simplify_node(call(inner.op() == Op::Lt ? Op::Le : Op::Lt, {inner[1], inner[0]}));
  }
  const int64_t neutral = expr.op() == Op::And ? 1 : 0;
  for (size_t side = 0; side < 2; ++side) {
    if (const std::optional<int64_t> value = as_integer(expr[side])) return expr[*value == neutral ? 1 - side : side];
  }
  return expr;
}

Expr fold_constants(const Expr& expr) {
  std::array<Scalar, 3> values{};
  for (size_t i = 0; i < expr->operands.size(); ++i) values.at(i) = expr[i]->value;
  const ScalarType from = expr[0].type();
  if (expr.op() == Op::Cast) return constant(expr.type(), cast_scalar(expr.type(), from, values[0]));
  if (expr.op() == Op::Bitcast) {
    const Scalar value = bitcast_scalar(expr.type(), from, values[0]);
    // A Scalar does not keep the payload of a NaN.
    const bool keeps_bits = bitcast_scalar(from, expr.type(), value).integer == values[0].integer;
    return keeps_bits ? constant(expr.type(), value) : expr;
  }
  return constant(expr.type(), apply(expr.op(), from, values[0], values[1], values[2]));
}

Expr simplify_reduce(const Expr& expr) {
  if (expr[1]->range.lowest < expr[2]->range.highest) return expr;
  if (is_arg_reduction(expr->reduction)) return index_constant(-1);
  return constant(expr.type(), identity_of(expr->reduction, expr.type()));
}

Expr simplify_arithmetic(const Expr& expr) {
  const Op op = expr.op();
  if (std::ranges::all_of(expr->operands, [](const Expr& operand) { return operand.op() == Op::Const; })) {
    return fold_constants(expr);
  }
  if (expr->range.lowest == expr->range.highest) return constant(expr.type(), {expr->range.lowest});
  if (expr.type() == ScalarType::Bool && (op == Op::Not || op == Op::And || op == Op::Or)) return simplify_logic(expr);
  if (op == Op::Cast && expr[0].op() == Op::Cast && is_half(expr.type()) && expr[0][0].type() == expr.type() &&
      expr[0].type() == ScalarType::F32) {
    return expr[0][0];
  }
  if (op == Op::Pow && expr[1] == integer_constant(expr.type(), 2)) return expr[0] * expr[0];
  if (expr[0].type() != ScalarType::I64 || expr->tree_size > kLargestCanonicalTree) return expr;
  const Expr simpler = simplify_index(expr);
  return simpler ? simpler : expr;
}

Expr simplify_node(const Expr& expr) {
  if (expr.lanes() != 1) return expr;
  if (expr.op() == Op::Var) {
    return expr->range.lowest == expr->range.highest ? constant(expr.type(), {expr->range.lowest}) : expr;
  }
  if (expr.op() == Op::Select) return simplify_select(expr);
  if (expr.op() == Op::Reduce) return simplify_reduce(expr);
  if (expr.op() == Op::Checked && expr[0].op() == Op::Const && expr[0]->range.within(0, expr[1]->range.lowest - 1))
    return expr[0];
  if (expr.op() < Op::Cast || expr.op() > Op::DotPairs) return expr;
  const Expr simpler = simplify_arithmetic(expr);
  // A subscript out of range must fail even where its value does not matter.
  const bool drops_check = simpler != expr && contains(expr, Op::Checked) &&
                           collect(simpler, Op::Checked).size() < collect(expr, Op::Checked).size();
  return drops_check ? expr : simpler;
}

}  // namespace

Expr simplify(const Expr& expr) {
  // An index with one value folds in the body. Its own place gets a twin, so that a schedule can still name it.
  ExprSet twins;
  const auto with_twin = [&](const Expr& node) {
    if (node.op() != Op::Reduce || simplify_node(node[0]).op() == Op::Var) return node;
    const Var twin = make_var(node[0].op() == Op::Var ? node[0]->name : "once", ScalarType::I64, node[0]->range);
    twins.insert(twin);
    return with_operands(node, {twin, node[1], node[2], node[3]});
  };
  return rewrite(contains(expr, Op::Reduce) ? rewrite(expr, with_twin) : expr,
                 [&](const Expr& node) { return twins.contains(node) ? node : simplify_node(node); });
}

}  // namespace tw
