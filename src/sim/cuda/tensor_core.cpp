#include "sim/cuda/tensor_core.h"

#include <cmath>
#include <cstring>

namespace tw::sim {
namespace {

using Floats = float __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));

using Words = uint32_t __attribute__((vector_size(16)));
using Doubles = double __attribute__((vector_size(32)));
using Longs = int64_t __attribute__((vector_size(32)));

constexpr int kWidth = 4;
/// Below this a product has a factor of zero.
constexpr int kHighestOfZeros = -500;
constexpr int kKeptBits = 25;
/// Beyond these exponents the scaling below would leave the range of `f32`.
constexpr int kLowestExponent = -96;
constexpr int kHighestExponent = 120;

[[gnu::always_inline]] inline Floats load(const float* from) {
  Floats values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

[[gnu::always_inline]] inline Floats power_of_two(Integers exponent) {
  return reinterpret_cast<Floats>((exponent + 127) << 23);
}

/// For infinities, NaNs and the ends of the range.
float plain_sum(const LeftFactors& a, const RightFactors& b, int depth, int row, int column, double sum) {
  for (int k = 0; k < depth; ++k) sum += double{a.values[row][k]} * b.values[k][column];
  return static_cast<float>(sum);
}

/// Four sums of one row.
class Quartet {
 public:
  [[gnu::always_inline]] void see_exponents(float a, const float* b) {
    const Floats exponents = a + load(b);
    largest_ = largest_ > exponents ? largest_ : exponents;
  }

  [[gnu::always_inline]] void align_with(const float* sums) {
    const Integers of_products = __builtin_convertvector(largest_, Integers);
    const Integers of_sums = (reinterpret_cast<Integers>(load(sums)) >> 23 & 0xFF) - 127;
    const Integers exponent = of_products > of_sums ? of_products : of_sums;
    const Integers is_extreme = (exponent < kLowestExponent) | (exponent > kHighestExponent);
    is_unchanged_ = of_products < kHighestOfZeros;
    is_plain_ = is_extreme & ~is_unchanged_;
    unit_ = (exponent & ~is_extreme) - kKeptBits;
    scale_ = reinterpret_cast<Floats>(reinterpret_cast<Integers>(power_of_two(-unit_)) & ~is_extreme);
  }

  /// Each product is below 2^27 units, so sixteen fit. Those of a plain sum wrap around harmlessly.
  [[gnu::always_inline]] void add_products(float a, const float* b) {
    products_ += reinterpret_cast<Words>(__builtin_convertvector(a * load(b) * scale_, Integers));
  }

  /// Leaves alone the sums that are plain.
  [[gnu::always_inline]] void finish(float* sums) const {
    const Floats start = load(sums);
    const Doubles exact = __builtin_convertvector(reinterpret_cast<Integers>(products_), Doubles) +
                          __builtin_convertvector(__builtin_convertvector(start * scale_, Integers), Doubles);
    const auto truncated = reinterpret_cast<Doubles>(reinterpret_cast<Longs>(exact) & -(int64_t{1} << 29));
    const Floats sum =
        (is_unchanged_ | is_plain_) != 0 ? start : __builtin_convertvector(truncated, Floats) * power_of_two(unit_);
    std::memcpy(sums, &sum, sizeof sum);
  }

  [[nodiscard]] Integers is_plain() const { return is_plain_; }

 private:
  Floats largest_ = Floats{} + 4 * kHighestOfZeros;
  Integers is_unchanged_{};
  Integers is_plain_{};
  Integers unit_{};
  Floats scale_{};
  Words products_{};
};

}  // namespace

void multiply_add(const LeftFactors& a, const RightFactors& b, int depth, Sums& sums) {
  for (int row = 0; row < 16; ++row) {
    Quartet left;
    Quartet right;
    for (int k = 0; k < depth; ++k) {
      left.see_exponents(a.exponents[row][k], b.exponents[k].data());
      right.see_exponents(a.exponents[row][k], b.exponents[k].data() + kWidth);
    }
    left.align_with(sums[row].data());
    right.align_with(sums[row].data() + kWidth);
    for (int k = 0; k < depth; ++k) {
      left.add_products(a.values[row][k], b.values[k].data());
      right.add_products(a.values[row][k], b.values[k].data() + kWidth);
    }
    left.finish(sums[row].data());
    right.finish(sums[row].data() + kWidth);
    const Integers any_plain = left.is_plain() | right.is_plain();
    if ((any_plain[0] | any_plain[1] | any_plain[2] | any_plain[3]) == 0) continue;
    for (int column = 0; column < 2 * kWidth; ++column) {
      const Integers is_plain = column < kWidth ? left.is_plain() : right.is_plain();
      if (is_plain[column % kWidth] != 0) sums[row][column] = plain_sum(a, b, depth, row, column, sums[row][column]);
    }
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
