#include "program/affine_translator.h"

#include <isl/aff.h>
#include <isl/id.h>
#include <isl/set.h>
#include <isl/space.h>
#include <isl/val.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "expr/interval.h"

namespace tw {
namespace {

using isl::Function;
using isl::Name;
using isl::Set;
using Affine = AffineTranslator::Affine;
using Outcomes = AffineTranslator::Outcomes;

// Arithmetic whose values stay below this cannot wrap in `i64`.
constexpr double kSafeMagnitude = 0x1p62;

std::optional<int64_t> only_value(const Expr& expr) {
  return expr->range.lowest == expr->range.highest ? std::optional(expr->range.lowest) : std::nullopt;
}

double magnitude_of(int64_t value) { return std::fabs(static_cast<double>(value)); }

bool may_wrap(const Expr& expr, double magnitude) {
  if (expr.type() == ScalarType::I64) return magnitude > kSafeMagnitude;
  const Interval whole = range_of(expr.type());
  return expr->range.lowest == whole.lowest && expr->range.highest == whole.highest;
}

}  // namespace

isl_val* AffineTranslator::number(int64_t value) const { return isl_val_int_from_si(context_.get(), value); }
Set AffineTranslator::everywhere() const { return Set(isl_set_universe(isl_space_params_alloc(context_.get(), 0))); }
Set AffineTranslator::nowhere() const { return Set(isl_set_empty(isl_space_params_alloc(context_.get(), 0))); }

Function AffineTranslator::fixed(int64_t value) const {
  return Function(isl_pw_aff_val_on_domain(everywhere().copy(), number(value)));
}

Name AffineTranslator::name_of(const Var& index) const {
  return Name(isl_id_alloc(context_.get(), std::to_string(index->newest_var).c_str(), nullptr));
}

Function AffineTranslator::variable(const Var& index) const {
  return Function(isl_pw_aff_param_on_domain_id(everywhere().copy(), name_of(index).copy()));
}

bool AffineTranslator::depends_on_data(const Expr& expr) const {
  return contains(expr, Op::Load) ||
         std::ranges::any_of(collect(expr, Op::Var), [&](const Var& var) { return loaded_indices_.contains(var); });
}

Set AffineTranslator::unknown(const Expr& expr, Goal goal) const {
  return goal == Goal::Proof || depends_on_data(expr) ? everywhere() : nowhere();
}

std::optional<Affine> AffineTranslator::affine(const Expr& expr) {
  if (is_float(expr.type()) || expr.type() == ScalarType::U64) return std::nullopt;
  if (const auto value = only_value(expr)) return Affine{fixed(*value), magnitude_of(*value)};
  if (contains(expr, Op::Load) || contains(expr, Op::Reduce)) return std::nullopt;
  if (expr.op() == Op::Var) {
    return Affine{variable(expr), std::max(magnitude_of(expr->range.lowest), magnitude_of(expr->range.highest))};
  }
  if (const auto found = functions_.find(expr); found != functions_.end()) return found->second;
  std::optional<Affine> result;
  if (expr.type() == ScalarType::Bool) {
    result = choice(expr, Affine{fixed(1), 1}, Affine{fixed(0), 0});
  } else {
    result = expr.op() == Op::Select ? choice(expr[0], affine(expr[1]), affine(expr[2])) : arithmetic(expr);
    if (result && may_wrap(expr, result->magnitude)) result.reset();
  }
  return functions_[expr] = result;
}

std::optional<Affine> AffineTranslator::choice(const Expr& condition, const std::optional<Affine>& a,
                                               const std::optional<Affine>& b) {
  if (!a || !b) return std::nullopt;
  const Outcomes sides = outcomes(condition, Goal::Proof);
  if (!sides.is_exact) return std::nullopt;
  return Affine{
      Function(isl_pw_aff_union_add(isl_pw_aff_intersect_params(a->function.copy(), sides.when_true.copy()),
                                    isl_pw_aff_intersect_params(b->function.copy(), sides.when_false.copy()))),
      std::max(a->magnitude, b->magnitude)};
}

std::optional<Affine> AffineTranslator::arithmetic(const Expr& expr) {
  std::optional<Affine> a = affine(expr[0]);
  const std::optional<Affine> b = affine(expr->operands.back());
  if (!a || !b) return std::nullopt;
  const auto binary = [&](auto operation, double magnitude) {
    return Affine{Function(operation(a->function.copy(), b->function.copy())), magnitude};
  };
  switch (expr.op()) {
    case Op::Cast: return a;
    case Op::Neg: return scaled(*a, -1);
    case Op::Not: return Affine{Function(isl_pw_aff_sub(fixed(-1).copy(), a->function.copy())), a->magnitude + 1};
    case Op::Abs:
      return Affine{Function(isl_pw_aff_max(a->function.copy(), isl_pw_aff_neg(a->function.copy()))), a->magnitude};
    case Op::Add: return binary(isl_pw_aff_add, a->magnitude + b->magnitude);
    case Op::Sub: return binary(isl_pw_aff_sub, a->magnitude + b->magnitude);
    case Op::Min: return binary(isl_pw_aff_min, std::max(a->magnitude, b->magnitude));
    case Op::Max: return binary(isl_pw_aff_max, std::max(a->magnitude, b->magnitude));
    default: break;
  }
  if (const auto right = only_value(expr->operands.back())) return with_constant(expr.op(), *a, *right);
  const auto left = only_value(expr[0]);
  return left && (expr.op() == Op::Mul || expr.op() == Op::And) ? with_constant(expr.op(), *b, *left) : std::nullopt;
}

std::optional<Affine> AffineTranslator::with_constant(Op op, const Affine& a, int64_t b) const {
  const bool is_shift = b >= 0 && b < 63;
  const bool is_mask = b >= 0 && b < INT64_MAX && std::has_single_bit(static_cast<uint64_t>(b + 1));
  if (op == Op::Mul) return scaled(a, b);
  if (op == Op::FloorDiv) return quotient(a, b);
  if (op == Op::Mod) return remainder(a, b);
  if (op == Op::Shl && is_shift) return scaled(a, int64_t{1} << b);
  if (op == Op::Shr && is_shift) return quotient(a, int64_t{1} << b);
  if (op == Op::And && is_mask) return remainder(a, b + 1);
  return std::nullopt;
}

Affine AffineTranslator::scaled(const Affine& a, int64_t factor) const {
  return {Function(isl_pw_aff_scale_val(a.function.copy(), number(factor))), a.magnitude * magnitude_of(factor)};
}

Affine AffineTranslator::quotient(const Affine& a, int64_t divisor) const {
  if (divisor == 0) return {fixed(0), 0};
  isl_pw_aff* exact = isl_pw_aff_scale_down_val(scaled(a, divisor < 0 ? -1 : 1).function.copy(),  //
                                                isl_val_abs(number(divisor)));
  return {Function(isl_pw_aff_floor(exact)), a.magnitude / magnitude_of(divisor) + 1};
}

Affine AffineTranslator::remainder(const Affine& a, int64_t divisor) const {
  if (divisor == 0) return {fixed(0), 0};
  const Affine multiple = scaled(quotient(a, divisor), divisor);
  return {Function(isl_pw_aff_sub(a.function.copy(), multiple.function.copy())), magnitude_of(divisor)};
}

Outcomes AffineTranslator::outcomes(const Expr& condition, Goal goal) {
  if (const auto value = only_value(condition)) {
    return *value != 0 ? Outcomes{everywhere(), nowhere()} : Outcomes{nowhere(), everywhere()};
  }
  ExprMap<Outcomes>& known = conditions_.at(static_cast<size_t>(goal));
  if (const auto found = known.find(condition); found != known.end()) return found->second;
  const bool is_logic = !condition->operands.empty() && condition[0].type() == ScalarType::Bool;
  std::optional<Outcomes> result = is_logic ? logic(condition, goal) : comparison(condition);
  if (!result) result = Outcomes{unknown(condition, goal), unknown(condition, goal), false};
  return known[condition] = *result;
}

std::optional<Outcomes> AffineTranslator::logic(const Expr& condition, Goal goal) {
  const auto operand = [&](size_t i) { return outcomes(condition[i], goal); };
  const auto opposite = [](const Outcomes& a) { return Outcomes{a.when_false, a.when_true, a.is_exact}; };
  const auto conjunction = [](const Outcomes& a, const Outcomes& b) {
    return Outcomes{a.when_true & b.when_true, a.when_false | b.when_false, a.is_exact && b.is_exact};
  };
  const auto choose = [](const Outcomes& test, const Outcomes& a, const Outcomes& b) {
    return Outcomes{(test.when_true & a.when_true) | (test.when_false & b.when_true),
                    (test.when_true & a.when_false) | (test.when_false & b.when_false),
                    test.is_exact && a.is_exact && b.is_exact};
  };
  switch (condition.op()) {
    case Op::Not: return opposite(operand(0));
    case Op::And: return conjunction(operand(0), operand(1));
    case Op::Or: return opposite(conjunction(opposite(operand(0)), opposite(operand(1))));
    case Op::Select: return choose(operand(0), operand(1), operand(2));
    case Op::Eq: return choose(operand(0), operand(1), opposite(operand(1)));
    case Op::Xor:
    case Op::Ne: return choose(operand(0), opposite(operand(1)), operand(1));
    default: return comparison(condition);
  }
}

std::optional<Outcomes> AffineTranslator::comparison(const Expr& condition) {
  // A cast to `bool` compares with 0.
  const bool is_cast = condition.op() == Op::Cast;
  if (!is_cast && !is_comparison(condition.op())) return std::nullopt;
  const std::optional<Affine> left = affine(condition[0]);
  const std::optional<Affine> right = affine(is_cast ? index_constant(0) : condition[1]);
  if (!left || !right) return std::nullopt;
  const Function& a = left->function;
  const Function& b = right->function;
  if (condition.op() == Op::Lt) return Outcomes{below(a, b), at_most(b, a)};
  if (condition.op() == Op::Le) return Outcomes{at_most(a, b), below(b, a)};
  const Set apart = below(a, b) | below(b, a);
  return condition.op() == Op::Eq ? Outcomes{same(a, b), apart} : Outcomes{apart, same(a, b)};
}

Set AffineTranslator::points(const Var& index, const Expr& begin, const Expr& end, Goal goal) {
  if (depends_on_data(begin) || depends_on_data(end)) loaded_indices_.insert(index);
  const Function value = variable(index);
  const std::optional<Affine> first = affine(begin);
  const std::optional<Affine> limit = affine(end);
  return at_most(fixed(index->range.lowest), value) & at_most(value, fixed(index->range.highest)) &
         (first ? at_most(first->function, value) : unknown(begin, goal)) &
         (limit ? below(value, limit->function) : unknown(end, goal));
}

}  // namespace tw
