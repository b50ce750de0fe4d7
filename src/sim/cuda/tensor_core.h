#pragma once

#include <array>
#include <bit>
#include <cstdint>

// The arithmetic of the floating-point matrix instructions, and where their accumulators lie.
namespace tw::sim {

enum class FactorType : uint8_t { F16, BF16, TF32 };

constexpr int kMostDepth = 16;

/// A matrix of factors, each with the exponent by which the hardware aligns its products.
template <int Rows, int Columns>
struct Factors {
  alignas(16) std::array<std::array<float, Columns>, Rows> values;
  alignas(16) std::array<std::array<float, Columns>, Rows> exponents;

  void set(int row, int column, uint32_t bits, FactorType type) {
    // These two exponents keep a sum of two recognisable.
    constexpr float kOfZero = -1000;
    constexpr float kOfNonFinite = 10000;
    auto value = std::bit_cast<float>(type == FactorType::BF16 ? bits << 16U : bits & ~0x1FFFU);
    int lowest = -126;
    if (type == FactorType::F16) {
      const uint32_t magnitude = bits & 0x7FFFU;
      value = magnitude < 0x400
                  ? static_cast<float>(magnitude) * 0x1p-24F
                  : std::bit_cast<float>((magnitude << 13U) + ((magnitude < 0x7C00 ? 112U : 224U) << 23U));
      value = std::bit_cast<float>(std::bit_cast<uint32_t>(value) | (bits & 0x8000U) << 16U);
      lowest = -14;
    }
    const int exponent = static_cast<int>(std::bit_cast<uint32_t>(value) >> 23U & 0xFFU) - 127;
    values[row][column] = value;
    exponents[row][column] = value == 0        ? kOfZero
                             : exponent == 128 ? kOfNonFinite
                                               : static_cast<float>(exponent < lowest ? lowest : exponent);
  }
};

using LeftFactors = Factors<16, kMostDepth>;
using RightFactors = Factors<kMostDepth, 8>;
using Sums = std::array<std::array<float, 8>, 16>;

/// Adds the product of the first `depth` columns of `a` and rows of `b`. As on Hopper, each sum aligns its terms to the
/// largest, keeps two bits below an `f32`'s last, and truncates.
void multiply_add(const LeftFactors& a, const RightFactors& b, int depth, Sums& sums);

/// Accumulator `element` (0 to 3) of a lane, among 16 rows and 8 columns.
inline float& accumulator(Sums& sums, int lane, int element) {
  return sums[lane / 4 + 8 * (element / 2)][2 * (lane % 4) + element % 2];
}

/// Sets a lane's part of A from its registers: two for every 8 halves or 4 `tf32` of depth.
void set_left_fragment(LeftFactors& a, int lane, const uint64_t* registers, int count, FactorType type);

}  // namespace tw::sim
