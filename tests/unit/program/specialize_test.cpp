#include <gmock/gmock.h>

#include "call.h"
#include "expr/print.h"
#include "expr/traverse.h"

namespace tw {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

using Layouts = std::vector<std::optional<ArgumentLayout>>;

constexpr auto kMatmul = "kernel f(A: f32[M, K], B: f32[K, N]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }";

ArgumentLayout dense(std::vector<int64_t> shape) { return {.shape = std::move(shape)}; }

std::string refusal(const std::string& source, const Layouts& layouts, const SizeValues& sizes = {}) {
  return error_of([&] { specialize(parse(source), layouts, sizes); });
}

std::string refusal_for_sizes(const std::string& source, const SizeValues& sizes) {
  return error_of([&] { specialized(source, sizes); });
}

const Definition& first_definition(const Program& program) { return std::get<Definition>(program.body.at(0).node); }

TEST(Specialize, TakesSizesFromShapesValuesAndDefaults) {
  const Program program = specialize(parse("kernel f(A: f32[N + 1], B: f32[N], P: size, Q: size = 2, R: size = 9) -> Y "
                                           "{ Y[a < N, b < P, c < Q * R] = 0 }"),
                                     {dense({6}), dense({5})}, {{"P", 3}, {"R", 4}});
  EXPECT_THAT(extents_of(program.results[0]), ElementsAre(5, 3, 8));
  EXPECT_EQ(first_definition(program).tensor, program.results[0]);
}

TEST(Specialize, PrefersAShapeToADefault) {
  const Program program = specialize(parse("kernel f(A: f32[R], R: size = 2) -> Y { Y[i] = A[i] }"), {dense({7})}, {});
  EXPECT_THAT(extents_of(program.results[0]), ElementsAre(7));
}

TEST(Specialize, RefusesArgumentsThatDoNotFit) {
  EXPECT_EQ(refusal(kMatmul, {dense({2}), dense({3, 4})}),
            "shape: 'A' has rank 2, but its argument has rank 1, with shape [2]");
  EXPECT_EQ(refusal(kMatmul, {dense({2, 3}), dense({5, 4})}),
            "shape: dimension 0 of 'B' is 5, but K is 3 from dimension 1 of 'A'");
  EXPECT_EQ(refusal(kMatmul, {dense({2, 3}), dense({3, 4})}, {{"M", 8}}),
            "shape: dimension 0 of 'A' is 2, but M is 8 as given");
  EXPECT_EQ(refusal("kernel f(A: f32[N], B: f32[N + 1]) -> Y { Y = 1 }", {dense({3}), dense({3})}),
            "shape: dimension 0 of 'B' is 3, but N + 1 is 4, where N is 3 from dimension 0 of 'A'");
  EXPECT_EQ(refusal("kernel f(A: f32[N], B: f32[M]) -> Y { Y = sum[k](A[k] * B[k]) }", {dense({3}), dense({2})}),
            "shape: index 'k' takes the extent 3 from dimension 0 of 'A', but 2 from dimension 0 of 'B'");
}

TEST(Specialize, RefusesBadSizes) {
  const std::string source = "kernel f(R: size) -> Y { Y[i < R - 2] = i }";
  EXPECT_EQ(refusal_for_sizes(source, {{"S", 1}}), "name: kernel 'f' has no size 'S'");
  EXPECT_EQ(refusal_for_sizes(source, {{"R", -1}}), "shape: size R is -1 as given");
  EXPECT_EQ(refusal_for_sizes(source, {{"R", 1}}),
            "shape: dimension 0 of 'Y' has the negative extent -1: it is R - 2, with R = 1");
  EXPECT_EQ(refusal_for_sizes(source, {}), "name: size 'R' has no value");
  EXPECT_THAT(failure_of([&] { specialized(source); })->hint, HasSubstr("--size R="));
}

TEST(Specialize, RefusesSizesThatOverflow) {
  const SizeValues large = {{"N", int64_t{1} << 32}};
  for (const std::string extent : {"N * N + 1", "(N << 32) + 1", "N ** 2", "N, j < N", "0, j < N, k < N"}) {
    EXPECT_THAT(refusal_for_sizes("kernel f(N: size) -> Y { Y[i < " + extent + "] = 0 }", large), StartsWith("limit"));
  }
  EXPECT_THAT(refusal_for_sizes("kernel f(N: size) -> Y { Y = sum[k < N * N](k) }", large), StartsWith("limit"));
  EXPECT_THAT(refusal_for_sizes("kernel f(N: size) -> Y { Y = 0; for i < 2, k < i + N * N { Y += 1 } }", large),
              StartsWith("limit"));
  EXPECT_EQ(refusal_for_sizes("kernel f(N: size) -> Y { Y[i < (N * N if N < 9 else 1)] = N * N }", large), "no error");
}

TEST(Specialize, KeepsOnlyStridesThatMatter) {
  const auto strides = [](std::vector<int64_t> shape, std::vector<int64_t> given) {
    const ArgumentLayout layout{.shape = std::move(shape), .strides = std::move(given)};
    return specialize(parse("kernel f(A: f32[M, N]) -> Y { Y = 1 }"), {layout}, {}).parameters[0]->strides;
  };
  EXPECT_THAT(strides({3, 4}, {4, 1}), IsEmpty());
  EXPECT_THAT(strides({1, 4}, {1000, 1}), IsEmpty());
  EXPECT_THAT(strides({0, 4}, {7, -3}), IsEmpty());
  EXPECT_THAT(strides({3, 4}, {0, -1}), ElementsAre(0, -1));
  EXPECT_THAT(strides({3, 1}, {2, 99}), ElementsAre(2, 1));
}

TEST(Specialize, FoldsConstantsAndNothingElse) {
  const Program program =
      specialized("kernel f(A: i64[N]) -> Y { Y[i] = (A[i] + (N * 2 - 6)) * 1 if N == 3 else A[99] }", {{"N", 3}});
  EXPECT_EQ(to_string(first_definition(program).value), "(A[i] + 0) * 1");
}

TEST(Specialize, GivesEachIndexItsRange) {
  const Program program = specialized(
      "kernel f(n: u8, N: size) -> Y { Y[i < N] = sum[i - 2 <= j <= 2 * i](j) + sum[k < n](k) }", {{"N", 5}});
  std::vector<std::string> ranges;
  for (const Var& index : collect(first_definition(program).value, Op::Var)) {
    ranges.push_back(index->name + " " + std::to_string(index->range.lowest) + " " +
                     std::to_string(index->range.highest));
  }
  EXPECT_THAT(ranges, testing::UnorderedElementsAre("i 0 4", "j -2 8", "k 0 254"));
}

TEST(Specialize, SeparatesReductionsThatShareAnIndex) {
  const Var k = make_var("k");
  const Expr square = k * k;
  const auto sum_below = [&](int64_t end, const Expr& body) {
    return reduce(ReduceKind::Sum, k, index_constant(0), index_constant(end), body);
  };
  const Buffer result = make_buffer({.name = "Y", .type = ScalarType::I64, .role = BufferRole::Result});
  const Expr value = sum_below(2, square) + sum_below(3, sum_below(4, square) + square);
  Call call(specialize({.results = {result}, .body = {{Definition{.tensor = result, .value = value}}}}, {}, {}));
  call.run();
  EXPECT_EQ(call.get("Y", 0), 1 + 3 * 14 + 5);
}

}  // namespace
}  // namespace tw
