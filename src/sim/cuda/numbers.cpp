#include "sim/cuda/numbers.h"

#include <bit>
#include <cmath>

#include "support/scalar_type.h"

namespace tw::sim {
namespace {

ScalarType half_type(PtxType type) { return type.kind == PtxType::Kind::Brain ? ScalarType::BF16 : ScalarType::F16; }

}  // namespace

double real_of(uint64_t bits, PtxType type) {
  if (type.bits == 64) return std::bit_cast<double>(bits);
  if (type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return half_to_float(half_type(type), static_cast<uint16_t>(bits));
}

uint64_t bits_of_real(double value, PtxType type, Rounding rounding) {
  if (std::isnan(value)) return low_bits(~uint64_t{0}, type.bits - 1);
  if (type.bits == 64) return std::bit_cast<uint64_t>(value);
  const uint64_t nearest =
      type.bits == 32 ? std::bit_cast<uint32_t>(static_cast<float>(value)) : round_to_half(half_type(type), value);
  if (rounding == Rounding::Nearest) return nearest;
  const double excess = std::fabs(real_of(nearest, type)) - std::fabs(value);
  const bool away = rounding == (std::signbit(value) ? Rounding::Down : Rounding::Up);
  if (away) return excess < 0 ? nearest + 1 : nearest;
  return excess > 0 ? nearest - 1 : nearest;
}

uint64_t flushed(uint64_t bits, PtxType type) {
  const int fraction_bits = type.bits == 64 ? 52 : type.bits == 32 ? 23 : type.kind == PtxType::Kind::Brain ? 7 : 10;
  return low_bits(bits, type.bits - 1) >> fraction_bits == 0 ? bits & uint64_t{1} << (type.bits - 1) : bits;
}

double to_odd(double rounded, double error) {
  const bool is_even = (std::bit_cast<uint64_t>(rounded) & 1U) == 0;
  return is_even && (error < 0 || error > 0) ? std::nextafter(rounded, error * HUGE_VAL) : rounded;
}

}  // namespace tw::sim
