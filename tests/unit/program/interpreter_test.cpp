#include "program/interpreter.h"

#include <gmock/gmock.h>

#include <array>
#include <cmath>

#include "call.h"

namespace tw {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

TEST(Interpreter, ReadsAndWritesThroughStrides) {
  const Program program = specialize(
      parse("kernel f(A: i16[M, N], inout B: i16[N]) { for i < M, j < N { B[j] += A[i, j] } }"),
      {ArgumentLayout{.shape = {2, 3}, .strides = {0, -1}}, ArgumentLayout{.shape = {3}, .strides = {2}}}, {});
  std::array<int16_t, 3> a = {1, 2, 3};
  std::array<int16_t, 5> b = {10, -1, 20, -1, 30};
  interpret(program, std::array{reinterpret_cast<std::byte*>(&a[2]), reinterpret_cast<std::byte*>(b.data())});
  EXPECT_THAT(b, ElementsAre(16, -1, 24, -1, 32));
}

TEST(Interpreter, EvaluatesOnlyTheBranchTaken) {
  Call call("kernel f(A: f32[3], I: i64[3]) -> Y { Y[i] = A[I[i]] if 0 <= I[i] < 3 else -1 }");
  call.fill("A", {5, 6, 7});
  call.fill("I", {2, -1, 3});
  call.run();
  EXPECT_THAT(call.values("Y"), ElementsAre(7, -1, -1));
}

TEST(Interpreter, NamesTheTensorAndTheValueOfABadSubscript) {
  Call call("kernel f(A: f32[2, 2], k: i64) -> Y { Y = A[0, k] }");
  call.fill("k", {2});
  EXPECT_EQ(error_of([&] { call.run(); }),
            "index: 'A' is accessed out of range: the subscript is 2, but dimension 1 has extent 2");
}

TEST(Interpreter, AddsLongSumsAccurately) {
  Call call(R"(kernel f(x: f32, A: f64[4]) -> (Y, Z) {
                 Y = sum[k < 1000](16777216.0 if k == 0 else x)
                 Z = sum[k](A[k])
               })");
  call.fill("x", {2.0 / 999});
  call.fill("A", {1e100, 1, -1e100, 1});
  call.run();
  EXPECT_EQ(call.get("Y", 0), 16777218);
  EXPECT_EQ(call.get("Z", 0), 2);
}

TEST(Interpreter, FindsTheFirstExtreme) {
  Call call(R"(kernel f(A: f32[3, 4]) -> (Y, Z, E) {
                 Y[i] = argmin[k](A[i, k]); Z[i] = argmax[k](A[i, k]); E = argmax[k < 0](A[0, k])
               })");
  call.fill("A", {1, 7, 1, 7, INFINITY, NAN, 0, NAN, INFINITY, INFINITY, INFINITY, INFINITY});
  call.run();
  EXPECT_THAT(call.values("Y"), ElementsAre(0, 1, 0));
  EXPECT_THAT(call.values("Z"), ElementsAre(1, 1, 0));
  EXPECT_EQ(call.get("E", 0), -1);
}

TEST(Interpreter, KeepsNoValueAcrossAWrite) {
  Call call(R"(kernel f(inout A: i64[3]) -> Y {
                 H[i] = A[i] + sum[k](A[k])
                 for t < A[2] { A[2] += sum[k < 2](A[2] + k); var s = A[2]; if s > 10 { A[0] = s } }
                 Y[i] = H[i] * 100 + A[i]
               })");
  call.fill("A", {0, 1, 2});
  call.run();
  EXPECT_THAT(call.values("Y"), ElementsAre(322, 401, 522));
}

TEST(Interpreter, ComputesAnInvariantReductionOnce) {
  // Anew for each element, this would be 10^10 additions.
  Call call("kernel f(N: size) -> Y { Y[i < 2, j < N] = j + sum[k < N](i) }", {{"N", 70'000}});
  call.run();
  EXPECT_EQ(call.get("Y", 69'999), 69'999);
  EXPECT_EQ(call.get("Y", 70'001), 70'001);
}

TEST(Interpreter, RefusesAnIntermediateThatCannotFit) {
  Call call("kernel f(N: size) -> Y { H[i < N] = i; Y = H[0] }", {{"N", int64_t{1} << 55}});
  EXPECT_THAT(error_of([&] { call.run(); }), StartsWith("resources"));
}

}  // namespace
}  // namespace tw
