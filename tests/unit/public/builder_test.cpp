#include <gmock/gmock.h>
#include <tilewright/builder.h>

#include <cmath>
#include <limits>
#include <sstream>
#include <thread>
#include <type_traits>
#include <vector>

#include "failure.h"

namespace {

using namespace tilewright;
using testing::ElementsAre;
using testing::HasSubstr;

// `a[i] = x` must not compile.
static_assert(std::is_assignable_v<Expr&, Expr> && !std::is_assignable_v<Expr, Expr>);

template <typename T>
std::vector<T> values_of(const Array& array) {
  return {array.elements<T>().begin(), array.elements<T>().end()};
}

Tensor vector_of(const std::string& name, Type type = Type::F32) { return placeholder({"n"}, type, name); }

TEST(Builder, MultipliesMatrices) {
  const Tensor a = placeholder({"M", "K"}, Type::F32, "A");
  const Tensor b = placeholder({"K", "N"}, Type::F32, "B");
  const Expr k = reduce_axis("K");
  const Tensor c = compute({"M", "N"}, [&](const Expr& i, const Expr& j) { return sum(a(i, k) * b(k, j), k); }, "C");
  const Kernel matmul = build({a, b}, {c}, {.kernel = "matmul", .schedule = Schedule().parallel("C.i")});
  EXPECT_EQ(matmul.source(),
            "kernel matmul(A: f32[M, K], B: f32[K, N]) -> C {\n  C[i, j] = sum[k](A[i, k] * B[k, j])\n}\n");
  const std::vector<float> x = {1, 2, 3, 4};
  EXPECT_THAT(values_of<float>(matmul({View(x, {2, 2}), View(x, {2, 2})})[0]), ElementsAre(7, 10, 15, 22));
}

TEST(Builder, WritesEachOperatorAndFunction) {
  const Expr x = placeholder({}, Type::F32, "x");
  const Expr n = placeholder({}, Type::I32, "n");
  const Tensor a = vector_of("a");
  const Expr k = reduce_axis("n");
  const Expr r = reduce_axis({1, k}, "r");
  Expr updated = x;
  ((updated += 1) *= 2) -= 3;
  updated /= 4;
  const std::vector<std::pair<Expr, std::string>> cases = {
      {+x - -x * (x + 1) / 2.5, "+x - -x * (x + 1) / 2.5"},
      {updated, "((x + 1) * 2 - 3) / 4"},
      {floor_div(n, 2) % power(-n, 3), "n // 2 % (-n) ** 3"},
      {((~n << 1) & (n >> 2U)) | (n ^ 3L), "~n << 1 & n >> 2 | n ^ 3"},
      {(x < 1 && x <= 2) || !(x > 3 || x >= 4), "x < 1 and x <= 2 or not (x > 3 or x >= 4)"},
      {(x == 1) != true, "(x == 1) != true"},
      {where(isnan(x) | isinf(x), 0.1F, -std::numeric_limits<double>::infinity()),
       "0.10000000149011612 if isnan(x) or isinf(x) else -inf"},
      {cast(n, Type::U64) + UINT64_MAX, "u64(n) + 18446744073709551615"},
      {abs(floor(ceil(round(sqrt(rsqrt(x)))))), "abs(floor(ceil(round(sqrt(rsqrt(x))))))"},
      {exp(expm1(log(log1p(x)))), "exp(expm1(log(log1p(x))))"},
      {sin(cos(tan(tanh(erf(sigmoid(x)))))), "sin(cos(tan(tanh(erf(sigmoid(x))))))"},
      {clamp(pow(x, 2), atan2(x, 1), 9), "clamp(pow(x, 2), atan2(x, 1), 9)"},
      {min(max(x, 0), 1) + minimum(x, k) * maximum(x, k), "min(max(x, 0), 1) + min(x, k) * max(x, k)"},
      {min(a[k], k) + max(a[k], k) + prod(a[k], k), "min[k](a[k]) + max[k](a[k]) + prod[k](a[k])"},
      {argmin(a[k], k) - argmax(a[k], k), "argmin[k](a[k]) - argmax[k](a[k])"},
      {sum(a[r], {r, k}) - prod(a[r], {k, r}), "sum[k < n, 1 <= r < k](a[r]) - prod[k < n, 1 <= r < k](a[r])"},
      {min(a[r], {k, r}) - max(a[r], {k, r}), "min[k < n, 1 <= r < k](a[r]) - max[k < n, 1 <= r < k](a[r])"},
  };
  for (const auto& [expr, text] : cases) EXPECT_EQ((std::ostringstream() << expr).str(), text);
}

TEST(Builder, KnowsTypesAndShapes) {
  const Tensor bytes = placeholder({4, "n"}, Type::U8);
  const Expr k = reduce_axis(bytes.shape()[1]);
  const Tensor totals = compute({bytes.shape()[0] * 2 - 5}, [&](const auto& i) { return sum(bytes(i, k), k); });
  EXPECT_EQ(totals.type(), Type::I32);
  EXPECT_EQ(totals.shape()[0].constant(), 3);
  EXPECT_EQ(bytes.shape()[1].constant(), std::nullopt);
  EXPECT_EQ((bytes(0, 0) + 1).type(), Type::U8);
  EXPECT_EQ((bytes(0, 0) + 1.0).type(), Type::F32);
  EXPECT_EQ(totals.text(), "Y[i < 3] = sum[k](X[i, k])");
}

TEST(Builder, TakesIndicesOfAnyRankTogether) {
  const auto doubled = [](const Tensor& x) { return compute(x.shape(), [&](const Exprs& at) { return 2 * x[at]; }); };
  const Tensor scalar = placeholder({}, Type::I64);
  const Tensor cube = placeholder({1, 2, 1}, Type::I64);
  const Tensor seven = compute({}, [] { return 7; });
  const Kernel kernel = build({scalar, cube}, {doubled(scalar), doubled(cube), seven}, {.target = "interp"});
  const std::vector<int64_t> x = {3, 4};
  const std::vector<Array> results = kernel({5, View(x, {1, 2, 1})});
  EXPECT_THAT(values_of<int64_t>(results[0]), ElementsAre(10));
  EXPECT_THAT(values_of<int64_t>(results[1]), ElementsAre(6, 8));
  EXPECT_THAT(values_of<int64_t>(results[2]), ElementsAre(7));
}

TEST(Builder, Scatters) {
  const Tensor at = vector_of("at", Type::I32);
  const Tensor zeros = compute({size("bins", 3)}, [](const Expr&) { return 0; });
  const Tensor counts =
      scatter(zeros, at.shape(), [&](const auto& u) { return Update{{at[u]}, 1}; }, Combine::Add, "c", {"u"});
  EXPECT_THAT(counts.text(), HasSubstr("for u < n { c[at[u]] += 1 }"));
  const std::vector<int32_t> x = {2, 0, 2};
  EXPECT_THAT(values_of<int64_t>(build({at}, {counts})({x})[0]), ElementsAre(1, 0, 2));
}

TEST(Builder, SaysWhenATensorIsUsedForAnElement) {
  const Tensor a = vector_of("a");
  const Tensor b = vector_of("b");
  const Expr k = reduce_axis("n");
  const auto says_so = fails_with("shape", "the tensor 'a' is used without subscripts");
  EXPECT_THAT([&] { return a + b[k]; }, says_so);
  EXPECT_THAT([&] { return b[k] + a; }, says_so);
  EXPECT_THAT([&] { return 2 * a; }, says_so);
  EXPECT_THAT([&] { return -a; }, says_so);
  EXPECT_THAT([&] { return exp(a); }, says_so);
  EXPECT_THAT([&] { return sum(a, k); }, says_so);
  EXPECT_THAT([&] { return b[a]; }, says_so);
  EXPECT_THAT([&] { return compute({3}, [&](const Expr&) { return Tensor(a); }); }, says_so);
}

TEST(Builder, RefusesOtherMistakesAtOnce) {
  const Tensor a = vector_of("a");
  const Expr k = reduce_axis("n");
  const Tensor c = compute(a.shape(), [&](const auto& i) { return a[i]; });
  EXPECT_THAT([&] { return a(k, k); }, fails_with("shape", "has 1 dimension, but is given 2 subscripts"));
  EXPECT_THAT([&] { return a[k / 2]; }, fails_with("type", "must be an integer"));
  EXPECT_THAT([&] { return compute({2, 2}, [&](const auto& i) { return a[i]; }); },
              fails_with("shape", "takes 1 parameter"));
  EXPECT_THAT([&] { return compute({}, [&] { return a[k]; }); }, fails_with("name", "nothing reduces over it"));
  EXPECT_THAT([&] { return (0 <= k) < 3; }, fails_with("type", "as C++ reads `a < b < c`"));
  EXPECT_THAT([&] { return 0 == (k < 3); }, fails_with("type", "as C++ reads `a < b < c`"));
  EXPECT_THAT([&] { return placeholder({-1}); }, fails_with("shape", "0 or more"));
  EXPECT_THAT([&] { return build({}, {c}); }, fails_with("name", "'a' is read, but is not among the inputs"));
  EXPECT_THAT([&] { return build({a, a}, {c}); }, fails_with("name", "twice"));
}

TEST(Builder, DropsDeepGraphsWithoutRecursion) {
  constexpr int kDepth = 30'000;
  Tensor last = vector_of("a");
  Expr deep = last[0];
  for (int level = 0; level < kDepth; ++level) {
    last = compute(last.shape(), [&](const auto& i) { return last[i]; });
    deep = -deep;
  }
  EXPECT_EQ(last.text(), "Y[i] = Y_2[i]");
  EXPECT_THAT(deep.text(), HasSubstr("..."));
}

TEST(Builder, SharesNodesAmongThreads) {
  const Tensor a = vector_of("a");
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&] {
      for (int turn = 0; turn < 200; ++turn) {
        ASSERT_EQ(compute(a.shape(), [&](const auto& i) { return a[i] + 1; }).text(), "Y[i] = a[i] + 1");
      }
    });
  }
}

}  // namespace
