#include "sim/cuda/tensor_core.h"

#include <cmath>
#include <cstring>

namespace tw::sim {
namespace {

using Floats = float __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));

constexpr int kWidth = 4;
constexpr int kKeptBits = 25;
/// Beyond these exponents the scaling below would leave the range of `f32`.
constexpr int kLowestExponent = -96;
constexpr int kHighestExponent = 120;

Floats load(const float* from) {
  Floats values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

Floats power_of_two(Integers exponent) { return std::bit_cast<Floats>((exponent + 127) << 23); }

/// For infinities, NaNs and the ends of the range.
float plain_sum(const LeftFactors& a, const RightFactors& b, int depth, int row, int column, double sum) {
  for (int k = 0; k < depth; ++k) sum += double{a.values[row][k]} * b.values[k][column];
  return static_cast<float>(sum);
}

float truncated(int64_t units) {
  const auto exact = std::bit_cast<uint64_t>(static_cast<double>(units));
  return static_cast<float>(std::bit_cast<double>(exact >> 29U << 29U));
}

void multiply_add_four(const LeftFactors& a, const RightFactors& b, int depth, int row, int column, float* sums) {
  const Floats start = load(sums);
  Floats largest = __builtin_convertvector((std::bit_cast<Integers>(start) >> 23 & 0xFF) - 127, Floats);
  for (int k = 0; k < depth; ++k) {
    const Floats exponents = a.exponents[row][k] + load(&b.exponents[k][column]);
    largest = exponents > largest ? exponents : largest;
  }
  const Integers exponent = __builtin_convertvector(largest, Integers);
  const Integers is_plain = (exponent < kLowestExponent) | (exponent > kHighestExponent);
  const Integers unit = (exponent & ~is_plain) - kKeptBits;
  const Floats scale = power_of_two(-unit);
  // Each product is below 2^27 units, so that sixteen fit.
  Integers products{};
  for (int k = 0; k < depth; ++k) {
    const auto scaled = std::bit_cast<Integers>(a.values[row][k] * load(&b.values[k][column]) * scale);
    products += __builtin_convertvector(std::bit_cast<Floats>(scaled & ~is_plain), Integers);
  }
  const Floats unit_value = power_of_two(unit);
  for (int i = 0; i < kWidth; ++i) {
    sums[i] = is_plain[i] != 0 ? plain_sum(a, b, depth, row, column + i, start[i])
                               : truncated(products[i] + static_cast<int64_t>(start[i] * scale[i])) * unit_value[i];
  }
}

}  // namespace

void multiply_add(const LeftFactors& a, const RightFactors& b, int depth, Sums& sums) {
  for (int row = 0; row < 16; ++row) {
    for (int column = 0; column < 8; column += kWidth) multiply_add_four(a, b, depth, row, column, &sums[row][column]);
  }
}

void set_left_fragment(LeftFactors& a, int lane, const uint64_t* registers, int count, FactorType type) {
  for (int i = 0; i < count; ++i) {
    const int row = lane / 4 + 8 * (i % 2);
    const int word = lane % 4 + 4 * (i / 2);
    const auto bits = static_cast<uint32_t>(registers[i]);
    if (type == FactorType::TF32) {
      a.set(row, word, bits, type);
    } else {
      a.set(row, 2 * word, bits & 0xFFFFU, type);
      a.set(row, 2 * word + 1, bits >> 16U, type);
    }
  }
}

}  // namespace tw::sim
