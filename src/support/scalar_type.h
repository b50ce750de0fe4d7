#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tw {

/// An element type of the language. A `Bool` is stored as one byte, and any byte but 0 reads as true.
enum class ScalarType : uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64 };

constexpr bool is_signed(ScalarType type) { return type >= ScalarType::I8 && type <= ScalarType::I64; }
constexpr bool is_unsigned(ScalarType type) { return type >= ScalarType::U8 && type <= ScalarType::U64; }
constexpr bool is_integer(ScalarType type) { return is_signed(type) || is_unsigned(type); }
constexpr bool is_float(ScalarType type) { return type >= ScalarType::F16; }
constexpr bool is_half(ScalarType type) { return type == ScalarType::F16 || type == ScalarType::BF16; }

constexpr int bytes_of(ScalarType type) {
  using enum ScalarType;
  if (type == Bool || type == I8 || type == U8) return 1;
  if (type == I16 || type == U16 || is_half(type)) return 2;
  return type == I32 || type == U32 || type == F32 ? 4 : 8;
}
constexpr int bits_of(ScalarType type) { return 8 * bytes_of(type); }

/// The integer type of `bytes` bytes: 1, 2, 4 or 8.
ScalarType integer_type(int bytes, bool has_sign);

std::string_view name_of(ScalarType type);
std::optional<ScalarType> parse_scalar_type(std::string_view name);

/// The value of an `F16` or `BF16` bit pattern.
float half_to_float(ScalarType type, uint16_t bits);
/// The `F16` or `BF16` nearest to `value`, ties to even, rounded once.
uint16_t round_to_half(ScalarType type, double value);

}  // namespace tw
