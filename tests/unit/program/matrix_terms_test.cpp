#include <gmock/gmock.h>

#include <cmath>

#include "call.h"
#include "tile/from_program.h"
#include "tile/fusion.h"

namespace tw {
namespace {

using testing::StartsWith;

/// Of the last reduction, once `Y[i, j] = value` is fused.
std::optional<ScalarType> factor_type_of(const std::string& value) {
  TileProgram tiles = to_tile_program(specialized(
      "kernel f(A: f16[8, 16], B: f16[16, 8], C: bf16[16, 8], D: f32[16, 8]) -> Y { Y[i, j] = " + value + " }"));
  extract_reductions(tiles);
  inline_producers(tiles);
  apply_reciprocals(tiles);
  fuse_epilogues(tiles);
  return std::get<TileOp>(tiles.body.statements.back().node).reduction.value().factor_type;
}

TEST(FactorType, IsTheLanguagesTypeOfASumsBody) {
  EXPECT_EQ(factor_type_of("sum[k](A[i, k] * B[k, j])"), ScalarType::F16);
  EXPECT_EQ(factor_type_of("exp(sum[k, r < 2](tanh(A[i, k]) * B[k, j]))"), ScalarType::F16);
  EXPECT_EQ(factor_type_of("sum[k](C[k, i] * 3 * C[k, j])"), ScalarType::BF16);
  EXPECT_EQ(factor_type_of("sum[k](f32(A[i, k]) * B[k, j])"), std::nullopt);
  EXPECT_EQ(factor_type_of("sum[k](A[i, k] * C[k, j])"), std::nullopt);
  EXPECT_EQ(factor_type_of("sum[k](A[i, k] * D[k, j])"), std::nullopt);
  EXPECT_EQ(factor_type_of("max[k](A[i, k] * B[k, j])"), std::nullopt);
}

TEST(FactorType, DoesNotLetAReciprocalBeRounded) {
  EXPECT_EQ(factor_type_of("sum[k](A[i, k] * B[k, j] / sum[m](A[i, m]))"), std::nullopt);
}

TEST(FactorType, PrecisionReachesTheTiles) {
  Program program = specialized("kernel f(x: f32) -> Y { Y = x }");
  EXPECT_FALSE(to_tile_program(program).allows_tf32);
  program.precision = Precision::Tf32;
  EXPECT_TRUE(to_tile_program(program).allows_tf32);
}

std::string kernel(const std::string& type, const std::string& body) {
  return "kernel f(A: " + type + "[64], B: " + type + "[64]) -> Y { " + body + " }";
}

/// A call in which every term is the same, and `Y` is what a device made of their sum.
Call uniform_call(const std::string& source, double a, double b, double result) {
  Call call(source);
  call.generate("A", [&](int64_t) { return a; });
  call.generate("B", [&](int64_t) { return b; });
  call.remember_arguments();
  call.set("Y", 0, result);
  return call;
}

std::string on_gpu(Call call, Precision precision = Precision::Full) {
  call.use_gpu(precision);
  return call.verdict();
}

TEST(MatrixTerms, AGpuMayRoundTheFactorsOfAHalfSum) {
  // 1 + 2^-12 rounds to 1.
  const std::string half = kernel("f16", "Y = f32(sum[k]((A[k] + 1) * B[k]) - 64)");
  EXPECT_EQ(on_gpu(uniform_call(half, 0x1p-12, 1, 0)), "no error");
  EXPECT_THAT(uniform_call(half, 0x1p-12, 1, 0).verdict(), StartsWith("mismatch"));
  EXPECT_THAT(on_gpu(uniform_call(half, 0x1p-12, 1, -0x1p-7)), StartsWith("mismatch"));
  const std::string single = kernel("f16", "Y = sum[k]((f32(A[k]) + 1) * B[k]) - 64");
  EXPECT_THAT(on_gpu(uniform_call(single, 0x1p-12, 1, 0)), StartsWith("mismatch"));
}

TEST(MatrixTerms, AGpuMayFlushOnlySubnormalHalves) {
  const std::string source = kernel("f16", "Y = sum[k](f32(A[k]) * f32(B[k]))");
  EXPECT_EQ(on_gpu(uniform_call(source, 0x1p-15, 1000, 0)), "no error");
  EXPECT_THAT(uniform_call(source, 0x1p-15, 1000, 0).verdict(), StartsWith("mismatch"));
  EXPECT_THAT(on_gpu(uniform_call(source, 0x1p-14, 1000, 0)), StartsWith("mismatch"));
  EXPECT_THAT(on_gpu(uniform_call(kernel("f32", "Y = sum[k](A[k] * B[k])"), 0x1p-130, 0x1p100, 0)),
              StartsWith("mismatch"));
  EXPECT_THAT(on_gpu(uniform_call(kernel("f16", "Y = sum[k](A[k])"), 0x1p-15, 0, 0)), StartsWith("mismatch"));
}

TEST(MatrixTerms, AGpuMayTruncateSumsOfHalfProducts) {
  // After a first term of 1, each is just under an ulp, and so is lost.
  const auto call = [](const std::string& type, double result) {
    Call made = uniform_call(kernel(type, "Y = sum[k](f32(A[k]) * f32(B[k]))"), 0x1.FCp-13, 0x1p-11, result);
    made.set("A", 0, 1);
    made.set("B", 0, 1);
    made.remember_arguments();
    return made;
  };
  EXPECT_EQ(on_gpu(call("f16", 1)), "no error");
  EXPECT_EQ(on_gpu(call("f32", 1), Precision::Tf32), "no error");
  EXPECT_THAT(call("f16", 1).verdict(), StartsWith("mismatch"));
  EXPECT_THAT(on_gpu(call("f32", 1)), StartsWith("mismatch"));
  EXPECT_THAT(on_gpu(call("f16", 1 - 0x1p-20)), StartsWith("mismatch"));
}

TEST(MatrixTerms, Tf32IsOnlyForProductsAndOnlyWhenAsked) {
  const double factor = 1 + 0x1.8p-11;
  for (const char* body : {"Y = sum[k](A[k] * B[k])", "Y = 0.0; for k < 64 { Y += A[k] * B[k] }",
                           "P[k] = A[k] * B[k]; Y = sum[k](P[k])"}) {
    const std::string source = kernel("f32", body);
    for (const double rounded : {1.0, 1 + 0x1p-10}) {
      EXPECT_EQ(on_gpu(uniform_call(source, factor, 1, 64 * rounded), Precision::Tf32), "no error") << body;
      EXPECT_THAT(on_gpu(uniform_call(source, factor, 1, 64 * rounded)), StartsWith("mismatch")) << body;
    }
    EXPECT_THAT(on_gpu(uniform_call(source, factor, 1, 64 * (1 + 0x1p-8)), Precision::Tf32), StartsWith("mismatch"));
  }
  EXPECT_THAT(on_gpu(uniform_call(kernel("f32", "Y = sum[k](A[k])"), factor, 1, 64), Precision::Tf32),
              StartsWith("mismatch"));
  EXPECT_THAT(on_gpu(uniform_call(kernel("f64", "Y = sum[k](A[k] * B[k])"), factor, 1, 64), Precision::Tf32),
              StartsWith("mismatch"));
}

}  // namespace
}  // namespace tw
