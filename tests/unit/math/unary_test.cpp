#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <numbers>
#include <string>

#include "harness.h"

namespace tw {
namespace {

using enum ScalarType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr long double kLn2 = std::numbers::ln2_v<long double>;
constexpr long double kPi = std::numbers::pi_v<long double>;

long double reference(Op op, long double x) {
  switch (op) {
    case Op::Rsqrt: return 1 / std::sqrt(x);
    case Op::Exp: return std::exp(x);
    case Op::Expm1: return std::expm1(x);
    case Op::Log: return std::log(x);
    case Op::Log1p: return std::log1p(x);
    case Op::Sin: return std::sin(x);
    case Op::Cos: return std::cos(x);
    case Op::Tan: return std::tan(x);
    case Op::Tanh: return std::tanh(x);
    case Op::Erf: return std::erf(x);
    default: return 1 / (1 + std::exp(-x));
  }
}

bool is_periodic(Op op) { return op == Op::Sin || op == Op::Cos || op == Op::Tan; }

/// Where an argument reduction changes its count or cancels, and where results overflow or vanish.
std::vector<long double> boundaries(Op op, ScalarType type, Sampler& sampler) {
  std::vector<long double> centres = {0x1p-60, 0x1p15, 0x1p18, 0x1p30};
  for (int count = 1; count <= 128; ++count) centres.push_back(count * (is_periodic(op) ? kPi : kLn2) / 4);
  if (is_periodic(op)) {
    for (int sample = 0; sample < 600; ++sample) centres.push_back((sampler.bits() >> (34 + sample % 24)) * kPi / 2);
  }
  for (int count = -4; count <= 60; ++count) centres.push_back(((type == F32 ? 252 : 2044) + 2 * count - 1) * kLn2 / 2);
  for (const int count : {128, 1024}) centres.push_back(count * kLn2);
  for (int exponent = -3; exponent <= 3; ++exponent) {
    const long double root = std::ldexp(std::numbers::sqrt2_v<long double>, exponent);
    centres.insert(centres.end(), {root, root - 1});
  }
  return centres;
}

std::vector<double> arguments(Op op, ScalarType type) {
  Sampler sampler(type);
  std::vector<double> values = special_values(type);
  for (const long double centre : boundaries(op, type, sampler)) {
    for (const double x : neighbourhood(type, centre, 2)) values.insert(values.end(), {x, -x});
  }
  for (int sample = 0; sample < 2000; ++sample) {
    values.push_back(sampler.any());
    for (const double limit : {0.1, 1.0, 2.0, 6.5, 25.0, type == F32 ? 110.0 : 760.0}) {
      values.push_back(sampler.between(-limit, limit));
    }
  }
  return values;
}

class UnaryAccuracy : public testing::TestWithParam<std::tuple<Op, ScalarType, bool>> {};

TEST_P(UnaryAccuracy, IsWithinFourUlpAndInlined) {
  const auto [op, type, modern] = GetParam();
  Expansion function = Expansion::of_call(op, type, test_cpu(modern));
  const bool is_bounded = op == Op::Sin || op == Op::Cos || op == Op::Tanh || op == Op::Erf || op == Op::Sigmoid;
  for (const double x : arguments(op, type)) {
    const double got = function(x);
    ASSERT_LE(ulp_error(type, got, reference(op, x)), 4) << "at " << x << ", which gives " << got;
    ASSERT_FALSE(is_bounded && std::fabs(got) > 1) << "at " << x;
    ASSERT_TRUE(!function.called_library() || (is_periodic(op) && std::fabs(x) > 0x1p15)) << "at " << x;
  }
}

std::string case_name(const testing::TestParamInfo<UnaryAccuracy::ParamType>& info) {
  const auto [op, type, modern] = info.param;
  return std::string(name_of(op)).append("_").append(name_of(type)).append(modern ? "_fused" : "_unfused");
}

INSTANTIATE_TEST_SUITE_P(Math, UnaryAccuracy,
                         testing::Combine(testing::Values(Op::Rsqrt, Op::Exp, Op::Expm1, Op::Log, Op::Log1p, Op::Sin,
                                                          Op::Cos, Op::Tan, Op::Tanh, Op::Erf, Op::Sigmoid),
                                          testing::Values(F32, F64), testing::Bool()),
                         case_name);

class Unary : public testing::TestWithParam<std::tuple<ScalarType, bool>> {
 protected:
  static Expansion expand(Op op) {
    return Expansion::of_call(op, std::get<0>(GetParam()), test_cpu(std::get<1>(GetParam())));
  }
};

TEST_P(Unary, FamiliarValuesAreExact) {
  EXPECT_EQ(expand(Op::Exp)(0), 1);
  EXPECT_EQ(expand(Op::Cos)(0), 1);
  EXPECT_EQ(expand(Op::Sigmoid)(0), 0.5);
  EXPECT_EQ(expand(Op::Rsqrt)(4), 0.5);
  for (const double large : {50.0, 0x1p20, 0x1p100, kInfinity}) {
    EXPECT_EQ(expand(Op::Sigmoid)(large), 1);
    for (const Op op : {Op::Tanh, Op::Erf}) EXPECT_EQ(expand(op)(large), 1) << name_of(op);
    for (const Op op : {Op::Tanh, Op::Erf, Op::Expm1}) EXPECT_EQ(expand(op)(-large), -1) << name_of(op);
  }
}

TEST_P(Unary, MaskedInputsGiveZeroWithoutSubnormalSteps) {
  for (const Op op : {Op::Exp, Op::Sigmoid}) {
    Expansion function = expand(op);
    for (const double x : {-800.0, -1e4, -1e9, -kInfinity}) {
      EXPECT_EQ(function(x), 0) << name_of(op) << " at " << x;
      EXPECT_FALSE(function.met_subnormal()) << name_of(op) << " at " << x;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Math, Unary, testing::Combine(testing::Values(F32, F64), testing::Bool()));

}  // namespace
}  // namespace tw
