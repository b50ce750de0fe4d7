#include <gtest/gtest.h>

#include <cmath>
#include <utility>

#include "harness.h"
#include "lower/math/expand.h"

namespace tw {
namespace {

using enum ScalarType;

constexpr int kSamples = 3000;

class Binary : public testing::TestWithParam<std::tuple<ScalarType, bool>> {
 protected:
  using Pairs = std::vector<std::pair<double, double>>;

  /// Every pair of special values, and random pairs of all sizes and of like sizes.
  Pairs common_pairs() {
    Pairs pairs;
    for (const double a : special_values(type)) {
      for (const double b : special_values(type)) pairs.emplace_back(a, b);
    }
    for (int sample = 0; sample < kSamples; ++sample) {
      // Braces fix the order of the draws.
      pairs.insert(pairs.end(), {{sampler.any(), sampler.any()}, {sampler.between(-10, 10), sampler.between(-10, 10)}});
    }
    return pairs;
  }

  double rounded(double value) const { return round_real(type, value).real(); }

  ScalarType type = std::get<0>(GetParam());
  CpuDescription cpu = test_cpu(std::get<1>(GetParam()));
  Sampler sampler{type};
};

long double precise_power(long double base, long double exponent) { return std::pow(base, exponent); }

TEST_P(Binary, Atan2IsWithinFourUlp) {
  Expansion function = Expansion::of_call(Op::Atan2, type, cpu);
  for (const auto& [y, x] : common_pairs()) {
    ASSERT_LE(ulp_error(type, function(y, x), std::atan2(static_cast<long double>(y), x)), 4) << y << ", " << x;
    ASSERT_FALSE(function.called_library());
  }
}

TEST_P(Binary, PowerIsWithinFourUlp) {
  Pairs pairs = common_pairs();
  const double log_limit = type == F32 ? 105 : 750;
  for (int sample = 0; sample < kSamples; ++sample) {
    // Exponents that spread the results over the whole range magnify the error of the logarithm most.
    for (const double base : {std::fabs(sampler.any()), sampler.between(0.5, 2), sampler.between(0.999, 1.001)}) {
      pairs.emplace_back(base, rounded(sampler.between(-log_limit, log_limit) / std::log(base)));
    }
    const double negative = sampler.between(-3, 0);
    pairs.emplace_back(negative, std::round(sampler.between(-100, 100)));
  }
  Expansion function = Expansion::of_call(Op::Pow, type, cpu);
  for (const auto& [x, y] : pairs) {
    ASSERT_LE(ulp_error(type, function(x, y), precise_power(x, y)), 4) << x << " ** " << y;
    ASSERT_FALSE(function.called_library());
  }
}

TEST_P(Binary, PowersThatAreFloatsAreExact) {
  Expansion function = Expansion::of_call(Op::Pow, type, cpu);
  for (int base = 2; base <= 200; ++base) {
    EXPECT_EQ(function(base * base, 0.5), base);
    double power = 1;
    for (int exponent = 0; power < (type == F32 ? 0x1p24 : 0x1p53); ++exponent, power *= base) {
      EXPECT_EQ(function(base, exponent), power) << base << " ** " << exponent;
    }
  }
  for (int exponent = -149; exponent <= 127; ++exponent) EXPECT_EQ(function(2, exponent), std::ldexp(1.0, exponent));
}

TEST_P(Binary, ConstantExponentsKeepTheBoundAndTheSpecialCases) {
  std::vector<double> bases = special_values(type);
  for (int sample = 0; sample < 500; ++sample) bases.insert(bases.end(), {sampler.any(), sampler.between(-2, 2)});
  const Var base = make_var("base", type);
  for (int halves = -10; halves <= 12; ++halves) {
    const double y = halves / 2.0;
    Expansion function(call(Op::Pow, {base, real_constant(type, y)}), {base}, cpu);
    for (const double x : bases) ASSERT_LE(ulp_error(type, function(x), precise_power(x, y)), 4) << x << " ** " << y;
  }
  EXPECT_EQ(expand_math(call(Op::Pow, {base, real_constant(type, 2)}), cpu), base * base);
}

TEST_P(Binary, FloorDivisionAndRemainderMatchTheInterpreter) {
  Pairs pairs = common_pairs();
  for (int sample = 0; sample < kSamples; ++sample) {
    const double divisor = sample % 2 == 0 ? sampler.any() : sampler.between(-4, 4);
    const auto count = static_cast<double>(sampler.bits() >> (8 + sample % 56));
    for (const double multiple : neighbourhood(type, count * divisor, 1)) pairs.emplace_back(multiple, divisor);
  }
  for (const Op op : {Op::FloorDiv, Op::Mod}) {
    Expansion function = Expansion::of_call(op, type, cpu);
    for (const auto& [a, b] : pairs) {
      const double want = apply(op, type, Scalar::of_real(a), Scalar::of_real(b)).real();
      ASSERT_EQ(ulp_error(type, function(a, b), want), 0) << a << " " << name_of(op) << " " << b;
    }
    function(7.5, -2);
    EXPECT_EQ(function.called_library(), type == F64 && !cpu.has("fma"));
  }
}

INSTANTIATE_TEST_SUITE_P(Math, Binary, testing::Combine(testing::Values(F32, F64), testing::Bool()));

TEST(IntegerPower, ConstantExponentsMatchTheInterpreter) {
  for (const ScalarType type : {I8, I32, I64, U8, U64}) {
    const Var base = make_var("base", type);
    for (const int64_t exponent : {-128, -3, -2, -1, 0, 1, 2, 3, 7, 10, 127}) {
      Expansion function(call(Op::Pow, {base, integer_constant(type, exponent)}), {base}, test_cpu(true));
      for (int64_t value = -130; value <= 130; ++value) {
        const Scalar x = wrap_integer(type, value);
        ASSERT_EQ(function.evaluate(x).integer, apply(Op::Pow, type, x, wrap_integer(type, exponent)).integer)
            << name_of(type) << " " << value << " ** " << exponent;
        ASSERT_FALSE(function.called_library());
      }
    }
  }
}

TEST(IntegerPower, VariableExponentsRemain) {
  const Expr power = call(Op::Pow, {make_var("base", I32), make_var("exponent", I32)});
  EXPECT_EQ(expand_math(power, test_cpu(true)), power);
}

TEST(Power, OfZeroStillChecksSubscripts) {
  for (const ScalarType type : {I32, F32}) {
    const Buffer table = make_buffer({.name = "T", .type = type, .shape = {index_constant(4)}});
    const Expr base = load(table, {checked(make_var("i"), index_constant(4), 0)});
    EXPECT_TRUE(contains(expand_math(call(Op::Pow, {base, integer_constant(type, 0)}), test_cpu(true)), Op::Checked));
  }
}

}  // namespace
}  // namespace tw
