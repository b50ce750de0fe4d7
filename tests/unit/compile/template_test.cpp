#include "schedule/template.h"

#include <gtest/gtest.h>

#include <set>

#include "compile/kernel.h"

namespace tw {
namespace {

ScheduleTemplate read(const std::string& text) {
  const Kernel kernel({"add.tw", "kernel add(A: f32[M, N]) -> Y { Y[i, j] = A[i, j] + 1 }"},
                      {.schedule = SourceFile{"template", text}});
  return kernel.schedule_template({.sizes = {{"M", 12}, {"N", 8}}});
}

constexpr const char* kNested = R"(
choose outer dividing Y.i default 4
choose lanes from 4 8
choose middle dividing $outer
choose sibling dividing $outer default 3
choose inner dividing $middle
split Y.i by $outer as a
split Y.i by $middle as b
unroll Y.i by $inner
unroll Y.j by $sibling
vectorize Y.j by $lanes
)";

/// Every choice that the template contains, found by trying all combinations of values.
std::set<HoleChoice> search(const ScheduleTemplate& schedule, const HoleChoice& start = {}) {
  std::set<HoleChoice> found;
  if (schedule.contains(start)) found.insert(start);
  if (start.size() == schedule.holes().size()) return found;
  HoleChoice longer = start;
  for (longer.push_back(0); longer.back() < schedule.holes()[start.size()].values.size(); ++longer.back())
    found.merge(search(schedule, longer));
  return found;
}

TEST(ScheduleTemplate, NumbersEachChoiceOnce) {
  const ScheduleTemplate schedule = read(kNested);
  // For each divisor of 12, its divisors times their own divisors.
  ASSERT_EQ(schedule.space(), 2 * (1 * 1 + 2 * 3 + 2 * 3 + 3 * 6 + 4 * 9 + 6 * 18));
  std::set<HoleChoice> numbered;
  for (int64_t index = 0; index < schedule.space(); ++index)
    EXPECT_TRUE(numbered.insert(schedule.choice_at(index)).second);
  EXPECT_EQ(numbered, search(schedule));
}

TEST(ScheduleTemplate, FillsTheHoles) {
  const ScheduleTemplate schedule = read(kNested);
  EXPECT_EQ(to_string(schedule.fill(schedule.defaults())),
            "split Y.i by 4 as a\nsplit Y.i by 1 as b\nunroll Y.i by 1\nunroll Y.j by 2\nvectorize Y.j by 4\n");
  EXPECT_EQ(to_string(schedule.fill({5, 1, 4, 3, 2})),
            "split Y.i by 12 as a\nsplit Y.i by 6 as b\nunroll Y.i by 3\nunroll Y.j by 4\nvectorize Y.j by 8\n");
  EXPECT_FALSE(schedule.contains({3, 0, 2, 0, 0}));
  EXPECT_FALSE(schedule.contains({0, 2, 0, 0, 0}));
}

TEST(ScheduleTemplate, APlainScheduleIsASpaceOfOne) {
  const ScheduleTemplate schedule = read("unroll Y.i by 2");
  EXPECT_EQ(schedule.space(), 1);
  EXPECT_EQ(to_string(schedule.fill(schedule.choice_at(0))), "unroll Y.i by 2\n");
}

}  // namespace
}  // namespace tw
