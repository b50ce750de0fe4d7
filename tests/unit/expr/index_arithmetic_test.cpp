#include <fmt/core.h>
#include <gtest/gtest.h>

#include "expr/interval.h"
#include "expr/linear.h"
#include "expr/print.h"
#include "expr/simplify.h"
#include "random_expressions.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr uint64_t kSeeds = 4000;
constexpr int kPoints = 8;

Var index_below(const char* name, int64_t extent) {
  return make_var(name, ScalarType::I64, {.lowest = 0, .highest = extent - 1});
}

int depth_for(uint64_t seed) { return static_cast<int>(1 + seed % 4); }

std::string describe(uint64_t seed, const Expr& expr, const Point& point) {
  std::string text = fmt::format("seed {}: {}", seed, to_string(expr));
  for (const auto& [variable, value] : point) {
    text +=
        fmt::format(", {} = {} in [{}, {}]", variable->name, value, variable->range.lowest, variable->range.highest);
  }
  return text;
}

TEST(Simplify, KeepsTheValueOfRandomExpressions) {
  uint64_t changed = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    RandomExpressions random(seed);
    for (const Expr& expr : {random.index(depth_for(seed)), random.condition(depth_for(seed))}) {
      const Expr simpler = simplify(expr);
      changed += simpler == expr ? 0 : 1;
      for (int turn = 0; turn < kPoints; ++turn) {
        const Point point = random.point();
        ASSERT_EQ(evaluate(simpler, point), evaluate(expr, point))
            << describe(seed, expr, point) << "\nbecame " << to_string(simpler);
      }
    }
  }
  EXPECT_GT(changed, kSeeds);
}

TEST(Simplify, UndoesSplitsAndFusions) {
  const Var outer = index_below("outer", 100);
  const Var inner = index_below("inner", 8);
  EXPECT_EQ(simplify(floor_div(outer * 8 + inner, 8)), outer);
  EXPECT_EQ(simplify(floor_mod(outer * 8 + inner, 8)), inner);
  EXPECT_EQ(simplify(floor_div(outer * 8 + inner, 16)), floor_div(outer, 2));
  EXPECT_EQ(simplify(floor_div(outer, 7) * 7 + floor_mod(outer, 7)), outer);
  EXPECT_EQ(simplify(floor_div(floor_div(outer, 3), 5)), floor_div(outer, 15));
  EXPECT_EQ(simplify(floor_mod(floor_mod(outer, 12), 4)), floor_mod(outer, 4));
}

TEST(Simplify, DecidesWhatTheRangesDecide) {
  const Var i = index_below("i", 100);
  const Var j = index_below("j", 8);
  EXPECT_EQ(simplify(less(i + j, i + 8)), bool_constant(true));
  EXPECT_EQ(simplify(minimum(i + j, i + 7)), i + j);
  EXPECT_EQ(simplify(less(floor_div(i, 8), index_constant(3))), less_equal(i, index_constant(23)));
}

TEST(Simplify, DoesNotCancelAProductThatMayWrap) {
  const Expr expr = floor_div(make_var("any") * 4, 4);
  EXPECT_EQ(simplify(expr), expr);
}

TEST(Simplify, KeepsACheckWhoseValueDoesNotMatter) {
  EXPECT_TRUE(contains(simplify(checked(make_var("any"), index_constant(5), 0) * 0), Op::Checked));
}

TEST(Interval, HoldsTheValueOfEveryPartOfRandomExpressions) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    RandomExpressions random(seed);
    const Expr expr = random.condition(depth_for(seed));
    for (int turn = 0; turn < kPoints; ++turn) {
      const Point point = random.point();
      for (const auto& [part, value] : evaluate_parts(expr, point)) {
        ASSERT_TRUE(part->range.lowest <= value && value <= part->range.highest) << describe(seed, part, point);
      }
    }
  }
}

TEST(Interval, IsTightUnlessTheOperationMayWrap) {
  const auto ends = [](Interval range) { return std::pair(range.lowest, range.highest); };
  const auto from_to = [](int64_t lowest, int64_t highest) { return std::pair(lowest, highest); };
  const Var i = index_below("i", 100);
  EXPECT_EQ(ends((i * -3 + 5)->range), from_to(-292, 5));
  EXPECT_EQ(ends(floor_div(i - 9, 4)->range), from_to(-3, 22));
  EXPECT_EQ(ends(floor_mod(i - 9, 4)->range), from_to(0, 3));
  EXPECT_EQ(ends((cast(ScalarType::I8, i) + 28)->range), from_to(28, 127));
  EXPECT_EQ(ends((cast(ScalarType::I8, i) + 29)->range), from_to(-128, 127));
  EXPECT_EQ(ends(index_range(i, i + 3)), from_to(0, 101));
}

TEST(LinearForm, KeepsTheValueAndGivesTheStrideOfRandomExpressions) {
  uint64_t strided = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    RandomExpressions random(seed);
    const Expr expr = random.index(depth_for(seed));
    Point point = random.point();
    const int64_t value = evaluate(expr, point);
    ASSERT_EQ(evaluate(to_expr(linear_form(expr)), point), value) << describe(seed, expr, point);

    const Var& variable = random.variables().front();
    const std::optional<int64_t> stride = stride_in(expr, variable);
    if (!stride) continue;
    strided += *stride == 0 ? 0 : 1;
    point[variable] = wrapping_add(point[variable], 1);
    ASSERT_EQ(evaluate(expr, point), wrapping_add(value, *stride)) << describe(seed, expr, point);
  }
  EXPECT_GT(strided, kSeeds / 100);
}

TEST(LinearForm, GathersEqualAtomsAndDropsThoseThatCancel) {
  const Var i = index_below("i", 100);
  const Var j = index_below("j", 100);
  const LinearForm form = linear_form((j + floor_div(i, 2) + 1) * 3 + i - j * 3 + floor_div(i, 2));
  EXPECT_EQ(form.terms.size(), 2);
  EXPECT_EQ(form.coefficient_of(i), 1);
  EXPECT_EQ(form.coefficient_of(floor_div(i, 2)), 4);
  EXPECT_EQ(form.constant, 3);
}

}  // namespace
}  // namespace tw
