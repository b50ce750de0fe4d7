#include <gmock/gmock.h>
#include <tilewright/kernel.h>

#include <array>
#include <concepts>
#include <numeric>
#include <thread>
#include <vector>

#include "failure.h"

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using tilewright::Array;
using tilewright::compile;
using tilewright::Kernel;
using tilewright::Type;
using tilewright::View;

constexpr const char* kScale = "kernel scale<T>(X: T[M, N], a: T, R: size = 0) -> Y { Y[i, j] = a * X[i, j] + R }";
constexpr const char* kBump = "kernel bump(inout X: i32[N], D: i32[N]) { for i < N { X[i] += D[i] } }";

/// As a column of another library's matrix is: its elements are not adjacent.
struct Column {
  [[nodiscard]] float* data() const;
  [[nodiscard]] size_t size() const;
};
static_assert(!std::convertible_to<Column&, View> && !std::convertible_to<Column&, tilewright::Argument>);

template <typename T>
std::vector<T> first_of(const std::vector<Array>& results) {
  const std::span<T> elements = results.at(0).elements<T>();
  return {elements.begin(), elements.end()};
}

class OnEachTarget : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Targets, OnEachTarget, testing::Values("cpu", "interp", "cuda:sm_80+sim"));

TEST(DynamicSizes, ServeEachValueAndMustBeSizes) {
  const Kernel scale = compile(kScale, {.dynamic = {"M", "R"}});
  const std::vector<float> x = {0, 1, 2, 3, 4, 5};
  EXPECT_THAT(first_of<float>(scale({View(x.data(), {1, 2}), 2})), ElementsAre(0, 2));
  EXPECT_THAT(first_of<float>(scale({View(x.data(), {3, 2}), 2}, {{"R", 1}})), ElementsAre(1, 3, 5, 7, 9, 11));
  EXPECT_THAT([] { return compile(kScale, {.dynamic = {"K"}}); }, fails_with("name", "has no size 'K'"));
}

TEST_P(OnEachTarget, TakesAnyStridesAndWritesThroughThem) {
  const Kernel scale = compile(kScale, {.target = GetParam()});
  const std::vector<float> x = {0, 1, 2, 3, 4, 5};
  const View reversed_transpose(&x[2], {3, 2}, {-1, 3});
  const std::vector<Array> made = scale({reversed_transpose, 2}, {{"R", 1}});
  EXPECT_THAT(made[0].shape(), ElementsAre(3, 2));
  EXPECT_THAT(first_of<float>(made), ElementsAre(5, 11, 3, 9, 1, 7));
  std::vector<float> y(9, -1);
  scale.run({reversed_transpose, 2}, {View(y.data(), {3, 2}, {3, 2})}, {{"R", 1}});
  EXPECT_THAT(y, ElementsAre(5, -1, 11, 3, -1, 9, 1, -1, 7));
}

TEST(PublicKernel, TellsCallsApartByTypesShapesStridesAndSizes) {
  const Kernel scale = compile(kScale, {.target = "interp"});
  const std::array<int16_t, 4> x = {1, 2, 3, 4};
  const std::array<double, 4> wide = {1, 2, 3, 4};
  EXPECT_THAT(first_of<int16_t>(scale({View(x, {2, 2}), 3})), ElementsAre(3, 6, 9, 12));
  EXPECT_THAT(first_of<int16_t>(scale({View(x.data(), {2, 2}, {1, 2}), 3})), ElementsAre(3, 9, 6, 12));
  EXPECT_THAT(first_of<int16_t>(scale({View(x.data(), {2, 2}, {0, 0}), 3})), ElementsAre(3, 3, 3, 3));
  EXPECT_THAT(first_of<int16_t>(scale({View(x, {2, 2}), 3}, {{"R", 1}})), ElementsAre(4, 7, 10, 13));
  EXPECT_THAT(first_of<double>(scale({View(wide, {2, 2}), 0.1})), ElementsAre(0.1, 0.2, 0.1 * 3, 0.4));
  EXPECT_THAT(first_of<float>(scale({View(static_cast<float*>(nullptr), {0, 2}), 1})), ElementsAre());
}

TEST(PublicKernel, RunsTheExampleOfItsManual) {
  const tilewright::Kernel scale =
      tilewright::compile("kernel scale(X: f32[M, N], a: f32, R: size = 0) -> Y { Y[i, j] = a * X[i, j] + R }");
  const std::vector<float> x = {0, 1, 2, 3, 4, 5};
  const std::vector<tilewright::Array> results = scale({tilewright::View(x, {2, 3}), 2.0});

  std::vector<float> y(6);
  const tilewright::View transposed(x.data(), {3, 2}, {1, 3});
  scale.run({transposed, 2.0}, {tilewright::View(y, {3, 2})}, {{"R", 1}});
  EXPECT_THAT(first_of<float>(results), ElementsAre(0, 2, 4, 6, 8, 10));
  EXPECT_THAT(y, ElementsAre(1, 7, 3, 9, 5, 11));
}

TEST(PublicKernel, UpdatesInPlaceAndFeedsResultsBack) {
  std::vector<int32_t> x = {1, 2, 3};
  const std::vector<Array> squares = compile("kernel f(X: i32[N]) -> Y { Y[i] = X[i] * X[i] }")({x});
  EXPECT_TRUE(compile(kBump)({x, squares[0]}).empty());
  EXPECT_THAT(x, ElementsAre(2, 6, 12));
}

TEST(PublicKernel, AViewOfAResultKeepsItsMemory) {
  const Kernel square = compile("kernel f(X: i32[N]) -> Y { Y[i] = X[i] * X[i] }");
  const std::vector<int32_t> x = {1, 2, 3};
  const View once = square({x})[0];
  const std::vector<tilewright::Argument> twice = {square({once})[0]};
  EXPECT_THAT(first_of<int32_t>(square(twice)), ElementsAre(1, 256, 6561));
  EXPECT_THAT(first_of<int32_t>(square({once})), ElementsAre(1, 16, 81));
}

TEST(PublicKernel, ReadsHalvesAsTheirBits) {
  const std::array<uint16_t, 1> one = {0x3C00};
  const std::vector<Array> made = compile(kScale, {.target = "interp"})({View(one.data(), Type::F16, {1, 1}), 2.0});
  EXPECT_THAT(first_of<uint16_t>(made), ElementsAre(0x4000));
  EXPECT_THAT([&] { return first_of<float>(made); }, fails_with("type", "holds f16, but is read as f32"));
}

TEST(PublicKernel, IsCalledFromManyThreads) {
  const Kernel total = compile("kernel total(X: i64[N]) -> S { S = sum[i](X[i]) }", {.threads = 2});
  std::vector<int64_t> x(40);
  std::iota(x.begin(), x.end(), 1);
  std::vector<std::jthread> threads;
  for (const int64_t count : {10, 40, 10, 40}) {
    threads.emplace_back([total, count, &x] {
      for (int turn = 0; turn < 200; ++turn) {
        ASSERT_THAT(first_of<int64_t>(total({View(x.data(), {count})})), ElementsAre(count * (count + 1) / 2));
      }
    });
  }
}

TEST(PublicKernel, RefusesNumbersThatWouldChange) {
  const Kernel f = compile("kernel f(a: u8, b: i64, c: u64) -> Y { Y = u64(a + b) + c }", {.target = "interp"});
  EXPECT_THAT(first_of<uint64_t>(f({true, -1, UINT64_MAX})), ElementsAre(UINT64_MAX));
  EXPECT_THAT([&] { f({256, 0, 0}); }, fails_with("type", "'a' takes u8, which cannot hold"));
  EXPECT_THAT([&] { f({0, UINT64_MAX, 0}); }, fails_with("type", "'b' takes i64, which cannot hold"));
  EXPECT_THAT([&] { f({0, 0, -1}); }, fails_with("type", "'c' takes u64, which cannot hold"));
  EXPECT_THAT([&] { f({1.0, 0, 0}); }, fails_with("type", "pass an int"));
  EXPECT_THAT([&] { f({1, 0}); }, fails_with("type", "takes 3 arguments"));
  EXPECT_THAT([&] { f({}); }, fails_with("type", "takes 3 arguments"));
}

TEST(PublicKernel, RefusesTensorsThatDoNotFit) {
  const Kernel bump = compile(kBump, {.target = "interp"});
  const Kernel scale = compile(kScale, {.target = "interp"});
  std::vector<int32_t> x(4);
  const std::vector<int32_t> fixed(4);
  std::vector<float> real(4);
  EXPECT_THAT([&] { bump({x, x}); }, fails_with("shape", "'X' is written, and overlaps 'D'"));
  EXPECT_THAT([&] { bump({View(x.data(), {4}, {0}), fixed}); }, fails_with("shape", "overlaps itself"));
  EXPECT_THAT([&] { bump({fixed, x}); }, fails_with("type", "read-only"));
  EXPECT_THAT([&] { bump({x, real}); }, fails_with("type", "'D' takes i32, but its argument is f32"));
  EXPECT_THAT([&] { bump({x, View(fixed.data(), {3})}); }, fails_with("shape", "'D'"));
  EXPECT_THAT([&] { bump({x, 1}); }, fails_with("shape", "is a number"));
  EXPECT_THAT([&] { bump({x, fixed}, {{"Q", 1}}); }, fails_with("name", "no size 'Q'"));
  const View square(fixed, {2, 2});
  EXPECT_THAT([&] { scale.run({square, 1}, {}); }, fails_with("type", "has 1 result"));
  EXPECT_THAT([&] { scale.run({square, 1}, {x}); }, fails_with("shape", "has the shape [2, 2]"));
  EXPECT_THAT([&] { scale.run({square, 1}, {View(real, {2, 2})}); }, fails_with("type", "'Y' is i32"));
}

TEST(PublicView, RefusesWhatIsNoTensor) {
  std::vector<float> x(4);
  EXPECT_THAT([&] { return View(x, {2, 3}); }, fails_with("shape", "its container holds 4"));
  EXPECT_THAT([&] { return View(x.data(), {-1}); }, fails_with("shape", "negative extent"));
  EXPECT_THAT([&] { return View(x.data(), {2, 2}, {1}); }, fails_with("shape", "a stride for each dimension"));
  EXPECT_THAT([&] { return View(x.data(), {2}, {INT64_MIN}); }, fails_with("limit", "spans more bytes"));
  EXPECT_THAT([] { return View(static_cast<float*>(nullptr), {1}); }, fails_with("shape", "null"));
}

TEST(PublicKernel, LoadsAFileAndTakesOptions) {
  const Kernel matmul = tilewright::load(TILEWRIGHT_TESTS_DIR "/../examples/matmul.tw", {.threads = 3});
  EXPECT_EQ(matmul.name(), "matmul");
  EXPECT_EQ(matmul.target(), "cpu");
  EXPECT_EQ(matmul.threads(), 3);
  EXPECT_THAT(matmul.source(), HasSubstr("kernel matmul"));
  EXPECT_THAT([] { tilewright::load("/no/such.tw"); }, fails_with("io", "cannot read '/no/such.tw'"));
  EXPECT_THAT([] { tilewright::load("/dev/zero"); }, fails_with("limit", "limit"));
  EXPECT_THAT([] { compile(kScale, {.precision = "f8"}); }, fails_with("type", "no precision 'f8'"));
  EXPECT_THAT([] { compile(kScale, {.kernel = "scal"}); }, fails_with("name", "no kernel 'scal'"));
  const Kernel scheduled = compile(kScale, {.schedule = tilewright::Schedule().parallel("nowhere")});
  const std::vector<float> x(4);
  EXPECT_THAT([&] { scheduled({View(x, {2, 2}), 1}); }, fails_with("schedule", "nowhere"));
}

TEST(PublicError, HasThePartsOfItsDiagnostic) {
  try {
    compile("kernel f(X: f32[N]) -> Y {\n  Y[i < N] = X + 1\n}");
    FAIL() << "no error was thrown";
  } catch (const tilewright::Error& error) {
    EXPECT_EQ(error.code(), "shape");
    EXPECT_EQ(error.message(), "the tensor 'X' is used without subscripts");
    EXPECT_EQ(error.line(), 2);
    EXPECT_EQ(error.column(), 14);
    EXPECT_THAT(error.hint(), HasSubstr("X[i]"));
    EXPECT_THAT(error.what(), HasSubstr("2 |   Y[i < N] = X + 1"));
  }
}

}  // namespace
