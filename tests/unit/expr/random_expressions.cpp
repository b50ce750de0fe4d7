#include "random_expressions.h"

#include <algorithm>
#include <array>

#include "support/integer.h"

namespace tw {

RandomExpressions::RandomExpressions(uint64_t seed) : engine_(seed), has_huge_numbers_(seed % 3 == 0) {
  for (const char* name : {"i", "j", "k"}) {
    const int64_t one_end = between(0, 1) == 0 ? 0 : number();
    const int64_t other_end = number();
    variables_.push_back(make_var(name, ScalarType::I64,
                                  {.lowest = std::min(one_end, other_end), .highest = std::max(one_end, other_end)}));
  }
}

int64_t RandomExpressions::between(int64_t lowest, int64_t highest) {
  return std::uniform_int_distribution<int64_t>(lowest, highest)(engine_);
}

int64_t RandomExpressions::number() {
  if (!has_huge_numbers_ || between(0, 2) > 0) return between(-8, 24);
  const auto power = static_cast<int64_t>(
      uint64_t{1} << static_cast<unsigned>(between(0, 1) == 0 ? between(58, 63) : between(29, 33)));
  return wrapping_add(wrapping_mul(power, between(0, 1) == 0 ? 1 : -1), between(-1, 1));
}

int64_t RandomExpressions::divisor() {
  constexpr std::array<int64_t, 8> kRelated = {1, 2, 3, 4, 6, 8, 12, 16};
  return between(0, 3) == 0 ? number() : kRelated.at(between(0, 7));
}

/// A number taken apart and put together again, as fused axes are, or nearly so.
Expr RandomExpressions::digits(const Expr& whole) {
  const int64_t base = divisor();
  return floor_div(whole, base) * (between(0, 2) == 0 ? divisor() : base) + floor_mod(whole, base);
}

/// Arithmetic in a type that wraps early.
Expr RandomExpressions::narrow(int depth) {
  constexpr std::array kTypes = {ScalarType::I8, ScalarType::U8, ScalarType::I32, ScalarType::U32, ScalarType::U64};
  constexpr std::array kOps = {Op::Add, Op::Sub, Op::Mul, Op::FloorDiv, Op::Mod, Op::Min, Op::Shr, Op::And};
  const ScalarType type = kTypes.at(between(0, 4));
  const Op op = kOps.at(between(0, 7));
  return cast(ScalarType::I64, call(op, {cast(type, index(depth)), cast(type, index(depth))}));
}

Expr RandomExpressions::index(int depth) {
  if (depth == 0) return between(0, 3) == 0 ? index_constant(number()) : variables_.at(between(0, 2));
  constexpr std::array kOps = {Op::Min, Op::Max, Op::Mul, Op::FloorDiv, Op::Mod, Op::Shl, Op::Shr, Op::And};
  const Expr first = index(depth - 1);
  const auto second = [&] { return index(static_cast<int>(between(0, depth - 1))); };
  switch (between(0, 13)) {
    case 0: return first + second();
    case 1: return first - second();
    case 2: return first * number();
    case 3: {
      const Expr scaled = first * divisor();
      return scaled + second();
    }
    case 4:
    case 5: return floor_div(first, divisor());
    case 6:
    case 7: return floor_mod(first, divisor());
    case 8: return digits(first);
    case 9: return call(Op::Neg, {first});
    case 10: {
      const Expr other = second();
      return select(condition(depth - 1), first, other);
    }
    case 11: return between(0, 1) == 0 ? narrow(depth - 1) : minimum(first, second());
    default: {
      const Op op = kOps.at(between(0, 7));
      return call(op, {first, second()});
    }
  }
}

Expr RandomExpressions::condition(int depth) {
  constexpr std::array kComparisons = {Op::Lt, Op::Lt, Op::Le, Op::Le, Op::Eq, Op::Ne};
  const Op op = kComparisons.at(between(0, 5));
  Expr comparison = call(op, {index(depth), index(static_cast<int>(between(0, depth)))});
  switch (depth == 0 ? -1 : between(0, 7)) {
    case 0: return negation(comparison);
    case 1: return both(comparison, condition(depth - 1));
    case 2: return select(comparison, bool_constant(true), condition(depth - 1));
    default: return comparison;
  }
}

Point RandomExpressions::point() {
  Point point;
  for (const Var& variable : variables_) {
    const auto [lowest, highest] = variable->range;
    const std::array choices = {lowest, highest, between(lowest, highest), std::clamp(number(), lowest, highest)};
    point[variable] = choices.at(between(0, 3));
  }
  return point;
}

ExprMap<int64_t> evaluate_parts(const Expr& root, const Point& point) {
  ExprMap<int64_t> values = point;
  const auto value_of = [&](const Expr& expr) {
    const auto operand = [&](size_t i) { return Scalar{i < expr->operands.size() ? values.at(expr[i]) : 0}; };
    switch (expr.op()) {
      case Op::Const: return expr->value;
      case Op::Var: return Scalar{point.at(expr)};
      case Op::Cast: return cast_scalar(expr.type(), expr[0].type(), operand(0));
      case Op::Select: return operand(operand(0).integer != 0 ? 1 : 2);
      default: return apply(expr.op(), expr[0].type(), operand(0), operand(1));
    }
  };
  visit(root, [&](const Expr& expr) { values[expr] = value_of(expr).integer; });
  return values;
}

}  // namespace tw
