#include <gtest/gtest.h>

#include <cmath>

#include "expr/traverse.h"
#include "harness.h"
#include "lower/math/expand.h"

namespace tw {
namespace {

using enum ScalarType;

class HalfCast : public testing::TestWithParam<std::tuple<ScalarType, bool>> {
 protected:
  Expansion expand_cast(ScalarType to, ScalarType from) const {
    const Var value = make_var("value", from);
    return {cast(to, value), {value}, cpu};
  }

  void expect_as_interpreter(ScalarType to, ScalarType from, const std::vector<Scalar>& values) const {
    Expansion function = expand_cast(to, from);
    for (const Scalar value : values) {
      const Scalar got = function.evaluate(value);
      const Scalar want = cast_scalar(to, from, value);
      const bool both_nan = is_float(to) && std::isnan(got.real()) && std::isnan(want.real());
      ASSERT_TRUE(got.integer == want.integer || both_nan)
          << name_of(from) << " to " << name_of(to) << " at " << value.real() << " or " << value.integer;
    }
  }

  std::vector<Scalar> halves(int step) const {
    std::vector<Scalar> values;
    for (int bits = 0; bits <= 0xFFFF; bits += step) values.push_back(bitcast_scalar(half, U16, {bits}));
    return values;
  }

  ScalarType half = std::get<0>(GetParam());
  CpuDescription cpu = test_cpu(std::get<1>(GetParam()));
};

TEST_P(HalfCast, FromEveryHalf) {
  expect_as_interpreter(F32, half, halves(1));
  for (const ScalarType to : {Bool, I8, I32, U64, F16, BF16, F64}) expect_as_interpreter(to, half, halves(31));
}

TEST_P(HalfCast, FloatsRoundOnceAtEveryTie) {
  for (const ScalarType from : {F32, F64}) {
    std::vector<Scalar> values = halves(from == F32 ? 1 : 7);
    for (const double value : special_values(from)) values.push_back(Scalar::of_real(value));
    const int fraction_bits = half == F16 ? 10 : 7;
    const int least_exponent = half == F16 ? -14 : -126;
    for (const Scalar exact : halves(from == F32 ? 1 : 7)) {
      if (!std::isfinite(exact.real())) continue;
      const double gap = std::ldexp(1.0, std::max(std::ilogb(exact.real()), least_exponent) - fraction_bits);
      const double tie = exact.real() + std::copysign(gap / 2, exact.real());
      for (const double value : neighbourhood(from, tie, 1)) values.push_back(Scalar::of_real(value));
    }
    Sampler sampler(from);
    for (int sample = 0; sample < 5000; ++sample) values.push_back(Scalar::of_real(sampler.any()));
    expect_as_interpreter(half, from, values);
  }
}

TEST_P(HalfCast, IntegersRoundOnce) {
  for (const ScalarType from : {Bool, I8, I16, I32, I64, U8, U16, U32, U64}) {
    std::vector<Scalar> values;
    for (int shift = 0; shift < 64; ++shift) {
      for (const uint64_t leading : {1U, 257U, 259U, 511U, 2049U, 2051U, 4095U}) {
        for (const uint64_t bits : {(leading << shift) - 1, leading << shift, (leading << shift) + 1}) {
          values.push_back(wrap_integer(from, static_cast<int64_t>(bits)));
          values.push_back(wrap_integer(from, static_cast<int64_t>(-bits)));
        }
      }
    }
    expect_as_interpreter(half, from, values);
  }
}

TEST_P(HalfCast, OnlyANativeCastRemains) {
  const bool is_native = half == F16 && cpu.has("f16c");
  for (const ScalarType other : {Bool, I32, U64, F32, F64}) {
    const Expr round_trip = cast(other, cast(half, make_var("value", other)));
    int remaining = 0;
    for (const Expr& node : collect(expand_math(round_trip, cpu), Op::Cast)) {
      if (node.type() != half && node[0].type() != half) continue;
      EXPECT_TRUE(node.type() == F32 || node[0].type() == F32);
      ++remaining;
    }
    EXPECT_EQ(remaining, is_native ? 2 : 0) << name_of(other);
  }
}

INSTANTIATE_TEST_SUITE_P(Math, HalfCast, testing::Combine(testing::Values(F16, BF16), testing::Bool()));

TEST(WideInteger, JustPastATieRoundsUp) {
  const Var value = make_var("value", I64);
  Expansion function(cast(BF16, value), {value}, test_cpu(true));
  EXPECT_EQ(function.evaluate({(int64_t{257} << 52) + 1}).real(), 258 * 0x1p52);
}

TEST(AArch64, FusesAndConvertsHalvesItself) {
  const CpuDescription cpu{.architecture = Architecture::AArch64, .features = {"neon"}};
  const Expr x = make_var("x", F32);
  EXPECT_EQ(expand_math(cast(F16, x), cpu), cast(F16, x));
  EXPECT_TRUE(contains(expand_math(call(Op::Exp, {x}), cpu), Op::Fma));
  EXPECT_FALSE(contains(expand_math(call(Op::Exp, {x}), test_cpu(false)), Op::Fma));
}

}  // namespace
}  // namespace tw
