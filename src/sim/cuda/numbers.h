#pragma once

#include <cstdint>

#include "sim/cuda/instruction.h"

// The values behind a register's bits. Each function handles one element of its type.
namespace tw::sim {

enum class Rounding : uint8_t { Nearest, TowardZero, Down, Up };

constexpr uint64_t low_bits(uint64_t value, int bits) {
  return bits >= 64 ? value : value & ((uint64_t{1} << bits) - 1);
}

/// Extends by the type's sign, so that the result is right in a register of any width.
constexpr uint64_t extended(uint64_t value, PtxType type) {
  if (type.kind != PtxType::Kind::Signed) return low_bits(value, type.bits);
  return static_cast<uint64_t>(static_cast<int64_t>(value << (64 - type.bits)) >> (64 - type.bits));
}

constexpr bool is_less(uint64_t a, uint64_t b, PtxType type) {
  a = extended(a, type);
  b = extended(b, type);
  return type.kind == PtxType::Kind::Signed ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
}

double real_of(uint64_t bits, PtxType type);
/// Any NaN becomes the chip's own, which has every bit set but the sign.
uint64_t bits_of_real(double value, PtxType type, Rounding rounding = Rounding::Nearest);
/// A subnormal becomes a zero of its sign.
uint64_t flushed(uint64_t bits, PtxType type);

/// `rounded + error` rounded to the odd neighbour unless exact, which a narrower type may then round again.
double to_odd(double rounded, double error);

}  // namespace tw::sim
