#include "lower/ascend/formulas.h"

#include <fmt/core.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "lower/math/expand.h"
#include "lower/math/functions.h"

namespace tw::ascend {
namespace {

using enum ScalarType;
using math::Real;

/// Floats from here to twice as much are 1 apart, so the low bits of one are a whole number.
constexpr double kWholeNumbers = 0x1p23;
constexpr double kSignedWholeNumbers = 0x1.8p23;

Real real(const Expr& expr) { return {expr, false}; }
Expr word(int64_t value) { return integer_constant(I32, value); }
Expr word_of(const Real& value) { return bitcast(I32, value.as(F32)); }
Real least(const Real& a, const Real& b) { return math::operation(Op::Min, a, b); }
Real most(const Real& a, const Real& b) { return math::operation(Op::Max, a, b); }
Expr bits_and(const Expr& a, int64_t b) { return call(Op::And, {a, integer_constant(a.type(), b)}); }
Expr inverse(const Expr& bits) { return call(Op::Not, {bits}); }

Real with_sign_of(const Real& x, const Real& size) { return from_bits(x, math::operator|(to_bits(size), sign_bit(x))); }

Real nearest(const Real& x) {
  const Real size = abs(x);
  return with_sign_of(x, choose(size < kWholeNumbers, (size + kWholeNumbers) - kWholeNumbers, size));
}

Real round_down(const Real& x) {
  const Real near = nearest(x);
  return choose(x < near, near - 1, near);
}

/// A value as two of 12 bits each, whose products are exact.
std::pair<Real, Real> halves(const Real& x) {
  const Real high = from_bits(x, bits_and(word_of(x) + word(0x800), -0x1000));
  return {high, x - high};
}

/// Newton's steps refine the reciprocal. The last step uses the exact remainder, so that the quotient is rounded
/// correctly in all but about one case in a million.
Real quotient(const Real& a, const Real& b, const Estimate& estimate) {
  Real reciprocal = 0;
  if (b.expr().op() == Op::Const) {
    reciprocal = real(real_constant(F32, 1 / b.expr()->value.real()));
  } else {
    reciprocal = real(estimate("vrec", b.expr()));
    for (int step = 0; step < 2; ++step) reciprocal = reciprocal + reciprocal * (1 - b * reciprocal);
  }
  const Real near = math::clamp(a * reciprocal, -0x1.ffep127, 0x1.ffep127);
  const auto [q_high, q_low] = halves(near);
  const auto [b_high, b_low] = halves(math::clamp(b, -0x1.ffep127, 0x1.ffep127));
  return near + (a - q_high * b_high - q_high * b_low - q_low * b_high - q_low * b_low) * reciprocal;
}

Real reciprocal_root(const Real& x, const Estimate& estimate) {
  Real root = real(estimate("vrsqrt", x.expr()));
  for (int step = 0; step < 2; ++step) root = root + root * (0.5 - 0.5 * (x * root) * root);
  return root;
}

Real square_root(const Real& x, const Estimate& estimate) {
  const Real reciprocal = reciprocal_root(most(x, 0x1p-149), estimate);
  const Real root = most(x, 0) * reciprocal;
  const auto [high, low] = halves(root);
  const Real refined = root + (most(x, 0) - high * high - 2 * high * low - low * low) * (0.5 * reciprocal);
  // For an infinity that is 0, and the difference saturates.
  return most(refined, x - FLT_MAX);
}

/// For a whole number below 2^22 in size.
Real small_to_real(const Expr& whole) {
  return real(bitcast(F32, whole + word_of(kSignedWholeNumbers))) - kSignedWholeNumbers;
}

Expr compose_cast(const Expr& node, const AscendDescription& chip) {
  const Expr& x = node[0];
  const ScalarType type = node.type();
  const bool is_byte = x.type() == I8 || x.type() == U8;
  if (x.type() == Bool && type == F32) return select(x, real_constant(F32, 1), real_constant(F32, 0));
  if (is_byte && type == F32) return cast(F32, cast(F16, x));
  if (x.type() == F16 || type == F16) return cast(type, cast(F32, x));
  if (x.type() == F32 && type == Bool) return is_unequal(real(x), 0);
  if (x.type() == F32 && bytes_of(type) <= 2) {
    const Interval range = range_of(type);
    const Real bounded = math::clamp(real(x), static_cast<double>(range.lowest), static_cast<double>(range.highest));
    const Real whole = with_sign_of(bounded, round_down(abs(bounded)));
    return cast(type, word_of(whole + kSignedWholeNumbers) - word_of(kSignedWholeNumbers));
  }
  const bool is_word = x.type() == U32 || (x.type() != U64 && x->range.within(INT32_MIN, INT32_MAX));
  if (type != F32 || chip.has("vconv_s322f32", I32) || !is_word)
    return is_integer(type) && is_integer(x.type()) && bytes_of(type) == bytes_of(x.type()) ? bitcast(type, x) : Expr();
  const Expr whole = cast(I32, x);
  if (x->range.within(-(1 << 22), (1 << 22) - 1)) return small_to_real(whole).expr();
  const Expr high = call(Op::Shr, {whole, word(16)});
  return (small_to_real(x.type() == U32 ? bits_and(high, 0xFFFF) : high) * 65536 +
          small_to_real(bits_and(whole, 0xFFFF)))
      .expr();
}

Expr compose_integer(const Expr& node) {
  const ScalarType type = node.type();
  if (bytes_of(type) != 4) return {};
  switch (node.op()) {
    case Op::Neg: return integer_constant(type, 0) - node[0];
    case Op::Abs: return type == I32 ? maximum(node[0], word(0) - node[0]) : node[0];
    case Op::Xor: return call(Op::And, {call(Op::Or, node->operands), inverse(call(Op::And, node->operands))});
    case Op::Shl: {
      const int64_t count = as_integer(node[1]).value_or(0);
      if (count < 1 || count > 31) return {};
      return bits_and(node[0], (int64_t{1} << (32 - count)) - 1) * integer_constant(type, int64_t{1} << count);
    }
    default: return {};
  }
}

/// Two factors make the least positive difference more than 1.
Expr positive_mask(const Real& difference) {
  const Real step = least(least(most(difference, 0), 1) * 0x1p100, 1) * 0x1p100;
  return word_of(kWholeNumbers) - word_of(least(step, 1) + kWholeNumbers);
}

std::string describe(const Expr& node) {
  if (node.op() == Op::Load) return fmt::format("a load of {}", name_of(node.type()));
  if (node.op() == Op::Cast)
    return fmt::format("a conversion from {} to {}", name_of(node[0].type()), name_of(node.type()));
  if (node.op() == Op::Reduce) return fmt::format("'{}' of {}", name_of(node->reduction), name_of(node[3].type()));
  if (node.op() < Op::Neg) return fmt::format("a value of {}", name_of(node.type()));
  return fmt::format("'{}' of {}", name_of(node.op()), name_of(node[0].type()));
}

void require_known_types(const Expr& root, const AscendDescription& chip) {
  const auto is_unknown = [](const Expr& expr) { return expr.type() == F64 || expr.type() == BF16; };
  Expr worst;
  visit(root, [&](const Expr& node) {
    const bool has_it = is_unknown(node) || std::ranges::any_of(node->operands, is_unknown);
    if (has_it && (!worst || (worst.op() < Op::Reduce && node.op() >= Op::Reduce))) worst = node;
  });
  if (!worst) return;
  const bool is_wide = worst.type() == F64 || std::ranges::count(worst->operands, F64, &Expr::type) > 0;
  refuse(worst, chip,
         is_wide ? "no Ascend has f64, so use f32, which in a Python loop is `np.float32(0)` for `0.0`"
                 : "the 910B has bf16, but is not a target, so use f16 or f32");
}

}  // namespace

SourceLoc place_of(const Expr& expr) {
  if (expr.op() == Op::Load) return expr->loc;
  const auto loads = std::ranges::find_if(expr->operands, [](const Expr& part) { return contains(part, Op::Load); });
  return loads == expr->operands.end() ? SourceLoc() : place_of(*loads);
}

void refuse(const Expr& node, const AscendDescription& chip, std::string_view way_out, std::string_view hint) {
  fail(Code::Unsupported, fmt::format("the Ascend {} cannot compute {}: {}", chip.chip, describe(node), way_out),
       place_of(node), std::string(hint));
}

void require_known_types(const TileProgram& program, const AscendDescription& chip) {
  for (const TileStatement& root : program.body.statements) {
    for_each_statement(root, [&](const TileStatement& statement) {
      std::vector<Expr> parts;
      if (const auto* op = std::get_if<TileOp>(&statement.node)) parts = expressions_of(*op);
      if (const auto* loop = std::get_if<TileLoop>(&statement.node)) parts = {loop->begin, loop->end};
      if (const auto* branch = std::get_if<TileBranch>(&statement.node)) parts = {branch->condition};
      // An operation's target comes first, and says least.
      std::ranges::rotate(parts, parts.begin() + 1);
      for (const Expr& part : parts) require_known_types(part, chip);
    });
  }
}

Expr expand_function(const Expr& node, const AscendDescription& chip) {
  if (node.op() < Op::Neg) return {};
  if (node[0].type() != F32) {
    const Expr product = node.op() == Op::Pow ? math::expand_integer_power(node) : node;
    return product == node ? Expr() : product;
  }
  const Real x = real(node[0]);
  switch (node.op()) {
    case Op::Round: return nearest(x).expr();
    case Op::Floor: return round_down(x).expr();
    case Op::Ceil: return (-round_down(-x)).expr();
    case Op::IsNan: return less(word(0x7F800000), bits_and(word_of(x), INT32_MAX));
    case Op::IsInf: return equal(word(0x7F800000), bits_and(word_of(x), INT32_MAX));
    case Op::MulAdd: return node[0] * node[1] + node[2];
    case Op::Pow:
      if (const std::optional<Real> power = math::short_power(x, real(node[1]))) return power->expr();
      [[fallthrough]];
    case Op::Sin:
    case Op::Cos:
    case Op::Tan:
    case Op::FloorDiv:
    case Op::Mod:
      refuse(node, chip, "neither the 310 nor the 910 has it, nor the f64 or fused multiply-add to compose it from");
    default: {
      const Expr formula = expand_real(node, false, false);
      return formula == node ? Expr() : formula;
    }
  }
}

Expr compose(const Expr& node, const AscendDescription& chip, const Estimate& estimate) {
  if (node.op() == Op::Cast) return compose_cast(node, chip);
  if (node.op() < Op::Neg) return {};
  if (node[0].type() != F32) return node.op() == Op::Pow ? expand_function(node, chip) : compose_integer(node);
  const Real x = real(node[0]);
  if (is_comparison(node.op())) return chip.has_scalar_floats() ? Expr() : call(Op::Ne, {mask_of(node), word(0)});
  switch (node.op()) {
    case Op::Neg: return (x * -1).expr();
    case Op::Div: return quotient(x, real(node[1]), estimate).expr();
    case Op::Sqrt: return square_root(x, estimate).expr();
    case Op::Rsqrt: return (chip.has("vsqrt", F32) ? 1 / sqrt(x) : reciprocal_root(x, estimate)).expr();
    default: return expand_function(node, chip);
  }
}

Expr mask_of(const Expr& condition) {
  const Op op = condition.op();
  if (op == Op::Const) return word(-condition->value.integer);
  if (is_index_arithmetic(condition)) return select(condition, word(-1), word(0));
  if (op == Op::Not) return inverse(mask_of(condition[0]));
  if (op == Op::And || op == Op::Or || op == Op::Xor) return call(op, {mask_of(condition[0]), mask_of(condition[1])});
  if (op == Op::Select) return select(condition[0], mask_of(condition[1]), mask_of(condition[2]));
  if (!is_comparison(op) || condition[0].type() != F32) return call(Op::Neg, {cast(I32, condition)});
  const Real a = real(condition[0]);
  const Real b = real(condition[1]);
  if (op == Op::Lt || op == Op::Le) return op == Op::Lt ? positive_mask(b - a) : inverse(positive_mask(a - b));
  return op == Op::Ne ? positive_mask(abs(a - b)) : inverse(positive_mask(abs(a - b)));
}

Expr blend(const Expr& mask, const Expr& if_set, const Expr& if_clear) {
  const Expr kept = call(Op::And, {bitcast(I32, if_set), mask});
  if (if_clear.op() == Op::Const && if_clear->value.integer == 0) return bitcast(if_set.type(), kept);
  return bitcast(if_set.type(), call(Op::Or, {kept, call(Op::And, {bitcast(I32, if_clear), inverse(mask)})}));
}

bool is_index_arithmetic(const Expr& expr) {
  if (contains(expr, Op::Load) || contains(expr, Op::Checked)) return false;
  bool has_floats = false;
  visit(expr, [&](const Expr& node) { has_floats = has_floats || is_float(node.type()); });
  return !has_floats;
}

}  // namespace tw::ascend
