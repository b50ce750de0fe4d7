#include "expr/interval.h"

#include <algorithm>
#include <bit>

#include "support/integer.h"

namespace tw {
namespace {

using MaybeInterval = std::optional<Interval>;

/// The hull of a function that is monotonic in each operand, or nothing if it overflows at a corner.
template <typename Function>
MaybeInterval over_corners(Interval a, Interval b, const Function& function) {
  Interval hull{.lowest = INT64_MAX, .highest = INT64_MIN};
  for (const int64_t x : {a.lowest, a.highest}) {
    for (const int64_t y : {b.lowest, b.highest}) {
      const std::optional<int64_t> corner = function(x, y);
      if (!corner) return std::nullopt;
      hull = {.lowest = std::min(hull.lowest, *corner), .highest = std::max(hull.highest, *corner)};
    }
  }
  return hull;
}

Interval decided(bool always, bool never) { return {.lowest = always ? 1 : 0, .highest = never ? 0 : 1}; }

MaybeInterval binary_range(Op op, Interval a, Interval b, ScalarType type) {
  const bool apart = a.highest < b.lowest || b.highest < a.lowest;
  const bool identical = a.lowest == b.highest && a.highest == b.lowest;
  switch (op) {
    case Op::Add: return over_corners(a, b, checked_add);
    case Op::Sub: return over_corners(a, b, checked_sub);
    case Op::Mul: return over_corners(a, b, checked_mul);
    case Op::Min: return over_corners(a, b, [](int64_t x, int64_t y) { return std::min(x, y); });
    case Op::Max: return over_corners(a, b, [](int64_t x, int64_t y) { return std::max(x, y); });
    case Op::FloorDiv:
      if (b.lowest <= 0) return std::nullopt;
      return over_corners(a, b, [](int64_t x, int64_t y) { return floor_div(x, y); });
    case Op::Mod:
      if (b.lowest <= 0) return std::nullopt;
      return Interval{.lowest = 0, .highest = a.lowest >= 0 ? std::min(a.highest, b.highest - 1) : b.highest - 1};
    case Op::Shr:
      if (!b.within(0, bits_of(type) - 1)) return std::nullopt;
      return over_corners(a, b, [](int64_t x, int64_t y) { return x >> y; });
    case Op::Shl:
      if (!b.within(0, bits_of(type) - 2)) return std::nullopt;
      return over_corners(a, b, [](int64_t x, int64_t y) { return checked_mul(x, int64_t{1} << y); });
    case Op::And:
      if (a.lowest < 0 && b.lowest < 0) return std::nullopt;
      return Interval{.lowest = 0,
                      .highest = std::min(a.lowest < 0 ? INT64_MAX : a.highest, b.lowest < 0 ? INT64_MAX : b.highest)};
    case Op::Or:
    case Op::Xor:
      if (a.lowest < 0 || b.lowest < 0) return std::nullopt;
      return Interval{.lowest = 0,
                      .highest = static_cast<int64_t>(
                          std::bit_ceil(static_cast<uint64_t>(std::max(a.highest, b.highest)) + 1) - 1)};
    case Op::Lt: return decided(a.highest < b.lowest, a.lowest >= b.highest);
    case Op::Le: return decided(a.highest <= b.lowest, a.lowest > b.highest);
    case Op::Eq: return decided(identical, apart);
    case Op::Ne: return decided(apart, identical);
    default: return std::nullopt;
  }
}

bool has_range(ScalarType type) { return !is_float(type) && type != ScalarType::U64; }

MaybeInterval exact_range(const ExprNode& node) {
  const auto operand = [&](size_t i) { return node.operands[i]->range; };
  switch (node.op) {
    case Op::Const: return Interval{.lowest = node.value.integer, .highest = node.value.integer};
    case Op::Var: return node.range;
    case Op::Checked: return Interval{.lowest = 0, .highest = std::max<int64_t>(operand(1).highest, 1) - 1};
    case Op::Select:
      return Interval{.lowest = std::min(operand(1).lowest, operand(2).lowest),
                      .highest = std::max(operand(1).highest, operand(2).highest)};
    default: break;
  }
  if (node.operands.empty() || !has_range(node.operands[0].type())) return std::nullopt;
  if (node.op == Op::Cast || node.op == Op::Broadcast) return operand(0);
  if (node.op == Op::Neg) return over_corners({.lowest = 0, .highest = 0}, operand(0), checked_sub);
  if (node.operands.size() != 2) return std::nullopt;
  return binary_range(node.op, operand(0), operand(1), node.type);
}

}  // namespace

Interval range_of(ScalarType type) {
  if (!has_range(type)) return {};
  return {.lowest = identity_of(ReduceKind::Max, type).integer, .highest = identity_of(ReduceKind::Min, type).integer};
}

Interval infer_range(const ExprNode& node) {
  if (!has_range(node.type)) return {};
  const Interval whole = range_of(node.type);
  const MaybeInterval exact = exact_range(node);
  return exact && exact->within(whole.lowest, whole.highest) ? *exact : whole;
}

Interval index_range(const Expr& begin, const Expr& end) {
  const int64_t first = begin->range.lowest;
  return {.lowest = first, .highest = end->range.highest > first ? end->range.highest - 1 : first};
}

}  // namespace tw
