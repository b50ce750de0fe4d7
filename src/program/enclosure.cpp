#include "program/enclosure.h"

#include <algorithm>
#include <limits>

#include "expr/interval.h"
#include "program/real_enclosure.h"
#include "support/integer.h"

namespace tw {
namespace {

// Operands with at most this many values are tried one by one.
constexpr int64_t kFewValues = 4;
// Every integer up to this is both an `f16` and a `bf16`.
constexpr int64_t kLargestExactHalf = 256;

Enclosure between(int64_t low, int64_t high) { return {.low = {low}, .high = {high}}; }

bool has_few_values(const Enclosure& a) {
  return checked_sub(a.high.integer, a.low.integer).value_or(INT64_MAX) < kFewValues;
}

Enclosure within_type(ScalarType type, std::optional<int64_t> low, std::optional<int64_t> high) {
  const Interval whole = range_of(type);
  return low && high && *low >= whole.lowest && *high <= whole.highest ? between(*low, *high) : anything(type);
}

Enclosure enclose_integer(Op op, ScalarType type, const Enclosure& a, const Enclosure& b) {
  if (op == Op::Add) {
    return within_type(type, checked_add(a.low.integer, b.low.integer), checked_add(a.high.integer, b.high.integer));
  }
  if (has_few_values(a) && has_few_values(b)) {
    Enclosure result = between(INT64_MAX, INT64_MIN);
    for (int64_t i = 0; i <= a.high.integer - a.low.integer; ++i) {
      for (int64_t j = 0; j <= b.high.integer - b.low.integer; ++j) {
        result = hull(type, result, exactly(type, apply(op, type, {a.low.integer + i}, {b.low.integer + j})));
      }
    }
    return result;
  }
  const auto operand = [&](const Enclosure& value) {
    return make_var("", type, {.lowest = value.low.integer, .highest = value.high.integer});
  };
  const Interval range = (op < Op::Add ? call(op, {operand(a)}) : call(op, {operand(a), operand(b)}))->range;
  return between(range.lowest, range.highest);
}

Enclosure cast_from_integer(ScalarType to, ScalarType from, const Enclosure& a) {
  if (to == ScalarType::Bool) return possible_truths(true, a.low.integer <= 0 && a.high.integer >= 0);
  if (!is_float(to)) return within_type(to, a.low.integer, a.high.integer);
  const bool spans_the_top = from == ScalarType::U64 && a.low.integer < 0 && a.high.integer >= 0;
  return {.low = cast_scalar(to, from, spans_the_top ? Scalar{0} : a.low),
          .high = cast_scalar(to, from, spans_the_top ? Scalar{-1} : a.high)};
}

Enclosure cast_from_real(ScalarType to, ScalarType from, Enclosure a) {
  if (to == ScalarType::Bool) return enclose_real(Op::Ne, from, a, {});
  a.low = cast_scalar(to, from, a.low);
  a.high = cast_scalar(to, from, a.high);
  if (is_float(to)) return a;
  if (a.low.integer > a.high.integer) return anything(to);
  return a.may_be_nan ? hull(to, a, {}) : between(a.low.integer, a.high.integer);
}

}  // namespace

Enclosure anything(ScalarType type) {
  if (!is_float(type)) return between(range_of(type).lowest, range_of(type).highest);
  const double infinity = std::numeric_limits<double>::infinity();
  return {.low = Scalar::of_real(-infinity), .high = Scalar::of_real(infinity), .may_be_nan = true};
}

Enclosure hull(ScalarType type, const Enclosure& a, const Enclosure& b) {
  if (is_float(type)) return hull_of_reals(a, b);
  return between(std::min(a.low.integer, b.low.integer), std::max(a.high.integer, b.high.integer));
}

Enclosure enclose_cast(ScalarType to, ScalarType from, const Enclosure& a) {
  // A half that was left unrounded stays so.
  if (is_half(from) && to == ScalarType::F32) {
    Enclosure widened = a;
    widened.narrow_type = from;
    return widened;
  }
  if (is_float(from)) return cast_from_real(to, from, a);
  Enclosure result = a.is_single() ? exactly(to, cast_scalar(to, from, a.low)) : cast_from_integer(to, from, a);
  if (a.low.integer >= -kLargestExactHalf && a.high.integer <= kLargestExactHalf) result.narrow_type = ScalarType::I8;
  return result;
}

Enclosure enclose(Op op, ScalarType type, const Enclosure& a, const Enclosure& b) {
  if (is_float(type)) return enclose_real(op, type, a, b);
  if (!a.is_single() || !b.is_single()) return enclose_integer(op, type, a, b);
  const Scalar value = apply(op, type, a.low, b.low);
  return {.low = value, .high = value};
}

}  // namespace tw
