#include "lower/math/half_casts.h"

#include "lower/math/real.h"

namespace tw::math {
namespace {

using enum ScalarType;

constexpr int kF16DroppedBits = 13;
constexpr int64_t kF16BiasGap = int64_t{127 - 15} << 23;
constexpr int64_t kF16Infinity = 0x7C00;
constexpr int64_t kF16LeastNormal = 0x400;

Expr word(int64_t value) { return integer_constant(I32, value); }
Expr single(double value) { return real_constant(F32, value); }
Expr half_to_word(const Expr& half) { return cast(I32, bitcast(U16, half)); }
Expr word_to_half(ScalarType type, const Expr& bits) { return bitcast(type, cast(U16, bits)); }

/// `bits` without its `count` low bits, rounded to nearest even.
Expr shift_rounding(const Expr& bits, int count) {
  return (bits + ((int64_t{1} << (count - 1)) - 1) + ((bits >> count) & 1)) >> count;
}

Expr widen_bf16(const Expr& value) { return bitcast(F32, cast(U32, bitcast(U16, value)) << 16); }

Expr narrow_to_bf16(const Expr& value) {
  const Expr rounded = shift_rounding(bitcast(U32, value), 16);
  return word_to_half(BF16, select(call(Op::IsNan, {value}), integer_constant(U32, 0x7FC0), rounded));
}

Expr widen_f16(const Expr& value) {
  const Expr bits = half_to_word(value);
  const Expr magnitude = bits & 0x7FFF;
  const Expr gap = select(less(magnitude, word(kF16Infinity)), word(kF16BiasGap), word(2 * kF16BiasGap));
  const Expr normal = (magnitude << kF16DroppedBits) + gap;
  const Expr subnormal = bitcast(I32, cast(F32, magnitude) * single(0x1p-24));
  return bitcast(F32, select(less(magnitude, word(kF16LeastNormal)), subnormal, normal) | ((bits ^ magnitude) << 16));
}

Expr narrow_to_f16(const Expr& value) {
  const Expr magnitude = call(Op::Abs, {value});
  const Expr normal = shift_rounding(bitcast(I32, magnitude) - kF16BiasGap, kF16DroppedBits);
  // From 0.5 up, floats are as far apart as the subnormal halves, so the addition does the rounding.
  const Expr subnormal = bitcast(I32, magnitude + single(0.5)) & 0xFFFF;
  const Expr finite = select(less(magnitude, single(0x1p-14)), subnormal, normal);
  const Expr beyond = select(call(Op::IsNan, {value}), word(0x7E00), word(kF16Infinity));
  const Expr sign = (bitcast(I32, value) >> 16) & 0x8000;
  return word_to_half(F16, select(less(magnitude, single(0x1p16)), finite, beyond) | sign);
}

/// Rounds an `f64` to `f32` by truncating, and sets the last bit if that lost anything. Such a rounding to odd never
/// changes the outcome of a later one to two or more bits fewer.
Expr round_double_to_odd(const Expr& value) {
  const Expr nearest = cast(F32, value);
  const Expr back = cast(F64, nearest);
  const Expr overshoots = less(call(Op::Abs, {value}), call(Op::Abs, {back}));
  const Expr truncated = bitcast(I32, nearest) - cast(I32, overshoots);
  return bitcast(F32, truncated | cast(I32, call(Op::Ne, {value, back})));
}

/// Rounds a 32- or 64-bit integer to odd, to as many bits as the float of its width holds, and gives that float.
Expr round_integer_to_odd(const Expr& value) {
  const ScalarType type = value.type();
  const ScalarType real = bytes_of(type) == 4 ? F32 : F64;
  const int precision = real == F32 ? 24 : 53;
  const int64_t lost = (int64_t{1} << (bits_of(type) - precision)) - 1;
  const Expr odd = (value | ((value & lost) + lost)) & ~lost;
  const Expr limit = integer_constant(type, int64_t{1} << precision);
  const Expr fits = less(is_signed(type) ? call(Op::Abs, {value}) : value, limit);
  return cast(real, select(fits, value, odd));
}

/// An `f32` that rounds to the same half of `type` as `value` does.
Expr prepare_for_half(ScalarType type, const Expr& value) {
  if (value.type() == F64) return round_double_to_odd(value);
  // An integer that `f32` has to round overflows `f16` either way.
  if (type == BF16 && is_integer(value.type()) && bytes_of(value.type()) >= 4) {
    return prepare_for_half(type, round_integer_to_odd(value));
  }
  return cast(F32, value);
}

Expr widen(const Expr& value, bool native_f16) {
  if (value.type() == BF16) return widen_bf16(value);
  return native_f16 ? cast(F32, value) : widen_f16(value);
}

}  // namespace

Expr expand_half_cast(ScalarType type, const Expr& value, bool native_f16) {
  const Expr as_single = is_half(value.type()) ? widen(value, native_f16) : prepare_for_half(type, value);
  if (type == BF16) return narrow_to_bf16(as_single);
  return type == F16 && !native_f16 ? narrow_to_f16(as_single) : cast(type, as_single);
}

}  // namespace tw::math
