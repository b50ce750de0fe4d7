#include "lower/math/quotient.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

namespace tw::math {
namespace {

bool divides_every_significand(float divisor, SplitReciprocal parts) {
  for (int whole = 1 << 23; whole < 1 << 24; ++whole) {
    const auto x = static_cast<float>(whole);
    if (std::fma(x, parts.high, x * parts.low) != x / divisor) return false;
  }
  return true;
}

TEST(SplitReciprocal, GivesTheBitsOfADivision) {
  for (const float divisor : {std::numbers::sqrt2_v<float>, 0.07F, -3.0F, 1000.0F, std::sqrt(128.0F)}) {
    const std::optional<SplitReciprocal> parts = split_reciprocal(divisor);
    ASSERT_TRUE(parts) << divisor;
    EXPECT_TRUE(divides_every_significand(divisor, *parts)) << divisor;
  }
}

TEST(SplitReciprocal, RefusesJustTheDivisorsThatItWouldGetWrong) {
  int refused = 0;
  float divisor = 1.9F;
  for (int tried = 0; tried < 40; ++tried, divisor = std::nextafter(divisor, 2.0F)) {
    const double reciprocal = 1 / double{divisor};
    auto high = static_cast<float>(reciprocal);
    if (high >= reciprocal) high = std::nextafter(high, 0.0F);
    const bool is_exact = divides_every_significand(divisor, {high, static_cast<float>(reciprocal - high)});
    EXPECT_EQ(split_reciprocal(divisor).has_value(), is_exact) << divisor;
    refused += is_exact ? 0 : 1;
  }
  EXPECT_GT(refused, 0);
  for (const float extreme : {0.0F, 1e-30F, 1e30F, INFINITY, NAN}) EXPECT_FALSE(split_reciprocal(extreme));
}

}  // namespace
}  // namespace tw::math
