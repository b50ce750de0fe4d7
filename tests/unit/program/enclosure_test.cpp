#include "program/enclosure.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <numeric>
#include <random>

#include "program/tally.h"

namespace tw {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool holds(ScalarType type, const Enclosure& range, Scalar value) {
  if (!is_float(type)) return range.low.integer <= value.integer && value.integer <= range.high.integer;
  return std::isnan(value.real()) ? range.may_be_nan
                                  : range.low.real() <= value.real() && value.real() <= range.high.real();
}

/// A value, and an enclosure of it and some others.
struct Sample {
  Scalar value;
  Enclosure range;
};

class Sampler {
 public:
  Sample next(ScalarType type) {
    const Scalar value = scalar(type);
    Enclosure range = exactly(type, value);
    for (auto others = random_() % 3; others > 0; --others) {
      const Scalar near = is_float(type) ? round_real(type, value.real() + normal_(random_) / 4)
                                         : wrap_integer(type, value.integer ^ 1);
      range = hull(type, range, exactly(type, random_() % 2 == 0 ? near : scalar(type)));
    }
    return {value, range};
  }

 private:
  Scalar scalar(ScalarType type) {
    static constexpr auto kSpecial =
        std::to_array<double>({0.0, -0.0, 1, -1, 2, -3, 0.5, 1e-40, -1e-40, 3e38, -3e38, kInfinity, -kInfinity, NAN});
    const double value = random_() % 2 == 0 ? kSpecial.at(random_() % kSpecial.size()) : 3 * normal_(random_);
    return cast_scalar(type, ScalarType::F64, Scalar::of_real(value));
  }

  std::mt19937 random_{7};
  std::normal_distribution<double> normal_;
};

std::string text_of(ScalarType type, const Sample& sample) {
  const auto show = [&](Scalar value) {
    return is_float(type) ? testing::PrintToString(value.real()) : std::to_string(value.integer);
  };
  return " " + show(sample.value) + " in " + show(sample.range.low) + ".." + show(sample.range.high);
}

bool is_defined(Op op, ScalarType type) {
  if (is_float(type)) return op != Op::Not && (op < Op::Shl || op > Op::Xor);
  return op <= Op::Abs || (op >= Op::Add && op != Op::Div && op != Op::Atan2);
}

TEST(Enclosure, HoldsTheResultOfEveryOperation) {
  Sampler sampler;
  for (const ScalarType type : {ScalarType::F32, ScalarType::F64, ScalarType::I8, ScalarType::I64, ScalarType::U64}) {
    for (auto code = static_cast<int>(Op::Neg); code <= static_cast<int>(Op::Ne); ++code) {
      const auto op = static_cast<Op>(code);
      const bool tests = is_comparison(op) || op == Op::IsNan || op == Op::IsInf;
      const ScalarType result_type = tests ? ScalarType::Bool : type;
      for (int trial = 0; trial < 4000 && is_defined(op, type); ++trial) {
        const Sample a = sampler.next(type);
        const Sample b = op < Op::Add ? Sample{} : sampler.next(type);
        const Sample result{apply(op, type, a.value, b.value), enclose(op, type, a.range, b.range)};
        if (holds(result_type, result.range, result.value)) continue;
        ADD_FAILURE() << name_of(type) << " " << name_of(op) << text_of(type, a) << text_of(type, b) << " gives"
                      << text_of(result_type, result);
        break;
      }
    }
  }
}

TEST(Enclosure, HoldsTheResultOfEveryCast) {
  Sampler sampler;
  for (int trial = 0; trial < 13 * 13 * 300; ++trial) {
    const auto from = static_cast<ScalarType>(trial % 13);
    const auto to = static_cast<ScalarType>(trial / 13 % 13);
    const Sample a = sampler.next(from);
    ASSERT_TRUE(holds(to, enclose_cast(to, from, a.range), cast_scalar(to, from, a.value)))
        << name_of(from) << " to " << name_of(to) << text_of(from, a);
  }
}

template <typename Real>
void expect_fused_and_unfused(ScalarType type) {
  std::mt19937 random(1);
  std::normal_distribution<Real> normal;
  const auto given = [&](Real value) { return exactly(type, Scalar::of_real(value)); };
  for (int trial = 0; trial < 10'000; ++trial) {
    const Real a = normal(random);
    const Real b = normal(random);
    const Real c = trial % 2 == 0 ? -(a * b) : normal(random);
    const Enclosure range = enclose(Op::Add, type, enclose(Op::Mul, type, given(a), given(b)), given(c));
    ASSERT_TRUE(holds(type, range, Scalar::of_real(std::fma(a, b, c))));
    ASSERT_TRUE(holds(type, range, Scalar::of_real(a * b + c)));
  }
}

TEST(Enclosure, HoldsAMultiplyAddFusedOrNot) {
  expect_fused_and_unfused<float>(ScalarType::F32);
  expect_fused_and_unfused<double>(ScalarType::F64);
}

float sum_in_lanes(const std::vector<float>& terms, size_t lanes, size_t block) {
  float total = 0;
  for (size_t start = 0; start < terms.size(); start += block) {
    std::vector<float> partial(lanes);
    for (size_t i = start; i < std::min(start + block, terms.size()); ++i) partial[i % lanes] += terms[i];
    total += std::accumulate(partial.begin(), partial.end(), 0.0F);
  }
  return total;
}

TEST(Tally, HoldsSumsInLanesAndBlocksEvenWhenTheirRoundingIsBiased) {
  std::mt19937 random(3);
  std::normal_distribution<float> normal;
  const std::vector<std::function<float(size_t)>> patterns = {
      [&](size_t) { return normal(random); },
      [](size_t) { return 0.1F; },
      [](size_t i) { return i == 0 ? 1.0F : 5e-8F; },
      [](size_t i) { return i % 4 == 0 ? 0.3F : -0.1F; },
      [](size_t i) { return i % 3 == 0 ? 0.7F : -0.35F; },
      [](size_t i) { return i % 512 < 256 ? 0.7F : -0.7001F; },
  };
  for (const size_t count : {2, 3, 17, 1024, 4096, 300'001}) {
    for (size_t pattern = 0; pattern < patterns.size(); ++pattern) {
      std::vector<float> terms(count);
      Tally tally;
      for (size_t i = 0; i < count; ++i) {
        terms[i] = patterns[pattern](i);
        tally.add(exactly(ScalarType::F32, Scalar::of_real(terms[i])));
      }
      const Enclosure range = tally.total(ScalarType::F32, Tally::Order::Blocked);
      for (const size_t lanes : {1, 4, 8, 24, 64}) {
        for (const size_t block : {256, 4096}) {
          EXPECT_TRUE(holds(ScalarType::F32, range, Scalar::of_real(sum_in_lanes(terms, lanes, block))))
              << count << " terms of pattern " << pattern << " in " << lanes << " lanes, blocks of " << block;
        }
      }
    }
  }
}

}  // namespace
}  // namespace tw
