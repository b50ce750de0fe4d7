#include "support/scalar_type.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

namespace tw {
namespace {

constexpr std::array<std::string_view, 13> kNames = {"bool", "i8",  "i16", "i32",  "i64", "u8", "u16",
                                                     "u32",  "u64", "f16", "bf16", "f32", "f64"};

}  // namespace

ScalarType integer_type(int bytes, bool has_sign) {
  const ScalarType narrowest = has_sign ? ScalarType::I8 : ScalarType::U8;
  return static_cast<ScalarType>(static_cast<int>(narrowest) + std::countr_zero(static_cast<unsigned>(bytes)));
}

std::string_view name_of(ScalarType type) { return kNames.at(static_cast<size_t>(type)); }

std::optional<ScalarType> parse_scalar_type(std::string_view name) {
  const auto* found = std::find(kNames.begin(), kNames.end(), name);
  if (found == kNames.end()) return std::nullopt;
  return static_cast<ScalarType>(found - kNames.begin());
}

float half_to_float(ScalarType type, uint16_t bits) {
  if (type == ScalarType::BF16) return std::bit_cast<float>(uint32_t{bits} << 16U);
  const uint32_t magnitude = bits & 0x7FFFU;
  float value = std::bit_cast<float>(magnitude << 13U) * 0x1p112F;
  if (magnitude == 0x7C00U) value = std::numeric_limits<float>::infinity();
  if (magnitude > 0x7C00U) value = std::numeric_limits<float>::quiet_NaN();
  return (bits & 0x8000U) != 0 ? -value : value;
}

uint16_t round_to_half(ScalarType type, double value) {
  const int fraction_bits = type == ScalarType::F16 ? 10 : 7;
  const int bias = type == ScalarType::F16 ? 15 : 127;
  const int infinity = (2 * bias + 1) << fraction_bits;
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const double magnitude = std::fabs(value);
  if (std::isnan(value)) return static_cast<uint16_t>(sign | infinity | (1 << (fraction_bits - 1)));
  const int exponent = std::max(static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52U) - 1023, 1 - bias);
  if (exponent > bias) return static_cast<uint16_t>(sign | infinity);
  // Adding this rounds to the half's last place, which is then the sum's last bit.
  const uint64_t shifter = static_cast<uint64_t>(exponent - fraction_bits + 52 + 1023) << 52U;
  // The significand keeps its leading bit, so a carry out of it steps the exponent, up to infinity.
  const auto significand =
      static_cast<int>(std::bit_cast<uint64_t>(magnitude + std::bit_cast<double>(shifter)) - shifter);
  return static_cast<uint16_t>(sign | (((exponent + bias - 1) << fraction_bits) + significand));
}

}  // namespace tw
