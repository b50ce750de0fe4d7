#include "lower/cpu_device/plain_vector_ops.h"

#include <bit>
#include <cmath>
#include <limits>

#include "expr/interval.h"
#include "lower/lane_ir.h"

namespace tw {
namespace {

using enum ScalarType;

/// The constant that is in every lane, if there is one.
std::optional<Scalar> splat_of(const Expr& expr) {
  return expr.op() == Op::Broadcast && expr[0].op() == Op::Const ? std::optional(expr[0]->value) : std::nullopt;
}

Expr whole_like(const Expr& like, int64_t value) {
  return broadcast(integer_constant(like.type(), value), like.lanes());
}
Expr real_like(const Expr& like, double value) { return broadcast(real_constant(like.type(), value), like.lanes()); }

Expr as_unsigned(const Expr& value) {
  const ScalarType type = integer_type(bytes_of(value.type()), false);
  return value.op() == Op::Broadcast ? broadcast(cast(type, value[0]), value.lanes()) : bitcast(type, value);
}

/// The operation on the same bits without a sign.
Expr without_sign(Op op, std::vector<Expr> operands) {
  const ScalarType type = operands[0].type();
  for (Expr& operand : operands) operand = as_unsigned(operand);
  return bitcast(type, call(op, std::move(operands)));
}

Expr wrapping(const Expr& node) {
  const Interval whole = range_of(node.type());
  const bool may_wrap = node->range.lowest == whole.lowest && node->range.highest == whole.highest;
  return is_signed(node.type()) && may_wrap ? without_sign(node.op(), node->operands) : node;
}

Expr saturating_cast(ScalarType type, const Expr& value) {
  const int64_t lowest = identity_of(ReduceKind::Max, type).integer;
  const Expr least = real_like(value, static_cast<double>(lowest));
  const Expr beyond = real_like(value, std::ldexp(1.0, bits_of(type) - (is_signed(type) ? 1 : 0)));
  const Expr fitting = select(both(less(least, value), less(value, beyond)), value, real_like(value, 0));
  const Expr whole = cast(type, bytes_of(type) < 4 ? cast(I32, fitting) : fitting);
  return select(less_equal(beyond, value), whole_like(whole, identity_of(ReduceKind::Min, type).integer),
                select(less_equal(value, least), whole_like(whole, lowest), whole));
}

Expr plain_cast(const Expr& node) {
  const Expr& value = node[0];
  if (node.type() == Bool) return call(Op::Ne, {value, whole_like(value, 0)});
  if (value.type() == Bool) return select(value, whole_like(node, 1), whole_like(node, 0));
  return is_float(value.type()) && is_integer(node.type()) ? saturating_cast(node.type(), value) : node;
}

/// Against a constant, one comparison lets a NaN through and orders the zeros.
Expr plain_extreme(const Expr& node) {
  const bool is_min = node.op() == Op::Min;
  for (size_t side = 0; side < 2; ++side) {
    const std::optional<Scalar> bound = splat_of(node[side]);
    if (!bound || std::isnan(bound->real())) continue;
    const Expr& limit = node[side];
    const Expr& other = node[1 - side];
    const Op order = bound->real() == 0 && std::signbit(bound->real()) == is_min ? Op::Le : Op::Lt;
    return select(is_min ? call(order, {limit, other}) : call(order, {other, limit}), limit, other);
  }
  return node;
}

Expr plain_real_op(const Expr& node) {
  const Op op = node.op();
  const Expr& value = node[0];
  if (op == Op::IsNan) return call(Op::Ne, {value, value});
  if (op == Op::IsInf) return equal(call(Op::Abs, {value}), real_like(value, std::numeric_limits<double>::infinity()));
  if (op == Op::Min || op == Op::Max) return plain_extreme(node);
  const bool is_function = (op >= Op::Rsqrt && op <= Op::Sigmoid) || (op >= Op::FloorDiv && op <= Op::Atan2);
  return is_function ? Expr() : node;
}

Expr plain_shift(const Expr& node) {
  const Expr& count = node[1];
  const int64_t widest = bits_of(node.type()) - 1;
  const std::optional<Scalar> known = splat_of(count);
  if (known && known->integer >= 0 && known->integer <= widest) return node;
  const Expr distance = as_unsigned(count);
  const Expr most = whole_like(distance, widest);
  Expr shifted = call(node.op(), {node[0], bitcast(node.type(), minimum(distance, most))});
  if (node.op() == Op::Shr && is_signed(node.type())) return shifted;
  return select(less_equal(distance, most), shifted, whole_like(node, 0));
}

Expr plain_division(const Expr& node) {
  const int64_t divisor = splat_of(node[1]).value_or(Scalar{}).integer;
  if (divisor <= 0) return {};
  const Expr& value = node[0];
  if (std::has_single_bit(static_cast<uint64_t>(divisor))) {
    if (node.op() == Op::Mod) return call(Op::And, {value, whole_like(node, divisor - 1)});
    return call(Op::Shr, {value, whole_like(node, std::countr_zero(static_cast<uint64_t>(divisor)))});
  }
  if (!is_signed(node.type()) || value->range.lowest >= 0) return without_sign(node.op(), node->operands);
  // The complement of a negative number is not negative, and its quotient is the complement of the one rounded down.
  const Expr sign = call(Op::Shr, {value, whole_like(node, bits_of(node.type()) - 1)});
  const Expr quotient = call(Op::Xor, {without_sign(Op::FloorDiv, {call(Op::Xor, {value, sign}), node[1]}), sign});
  return node.op() == Op::FloorDiv ? quotient : wrapping(value - wrapping(quotient * node[1]));
}

Expr plain_integer_op(const Expr& node) {
  switch (node.op()) {
    case Op::Abs: return is_signed(node.type()) ? maximum(node[0], without_sign(Op::Neg, {node[0]})) : node[0];
    case Op::Neg:
    case Op::Add:
    case Op::Sub:
    case Op::Mul: return wrapping(node);
    case Op::MulAdd: return wrapping(wrapping(node[0] * node[1]) + node[2]);
    case Op::Shl:
    case Op::Shr: return plain_shift(node);
    case Op::FloorDiv:
    case Op::Mod: return plain_division(node);
    case Op::Pow: return {};
    default: return node;
  }
}

Expr plain_logic(const Expr& node) {
  switch (node.op()) {
    case Op::Not:
    case Op::And:
    case Op::Or:
    case Op::Xor: return node;
    case Op::Min: return both(node[0], node[1]);
    case Op::Max: return either(node[0], node[1]);
    case Op::Lt: return both(negation(node[0]), node[1]);
    case Op::Le: return either(negation(node[0]), node[1]);
    case Op::Ne: return call(Op::Xor, node->operands);
    case Op::Eq: return negation(call(Op::Xor, node->operands));
    default: return {};
  }
}

}  // namespace

Expr in_plain_vector_ops(const Expr& node) {
  if (node.op() == Op::Select) return node;
  if (node.op() == Op::Cast) return plain_cast(node);
  if (node[0].type() == Bool) return plain_logic(node);
  if (node.op() == Op::Bitcast) return node.type() == Bool ? Expr() : node;
  return is_float(node[0].type()) ? plain_real_op(node) : plain_integer_op(node);
}

}  // namespace tw
