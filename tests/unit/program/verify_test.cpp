#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "call.h"

namespace tw {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

/// Verifies a kernel on the results of another with the same signature, which stands for a compilation of it.
std::string verdict_on(const std::string& signature, const std::string& body, const std::string& compiled) {
  Call call("kernel f" + signature + " { " + body + " }");
  call.randomize();
  call.run_as("kernel f" + signature + " { " + compiled + " }");
  return call.verdict();
}

constexpr auto kProduct = "(A: f32[5, 1024], B: f32[1024, 7]) -> C";
constexpr auto kProductAsSum = "C[i, j] = sum[k](A[i, k] * B[k, j])";
constexpr auto kProductAsLoops = "C[i < 5, j < 7] = 0.0; for i < 5, k < 1024, j < 7 { C[i, j] += A[i, k] * B[k, j] }";
constexpr auto kProductInAVar = R"(C[i < 5, j < 7] = 0.0
    for i < 5, j < 7 { var s = 0.0; for k < 1024 { s += A[i, 1023 - k] * B[1023 - k, j] }; C[i, j] = s })";

TEST(Verify, AcceptsAnyOrderOfASum) {
  for (const char* body : {kProductAsSum, kProductAsLoops, kProductInAVar}) {
    for (const char* compiled : {kProductAsSum, kProductAsLoops, kProductInAVar}) {
      EXPECT_EQ(verdict_on(kProduct, body, compiled), "no error") << body << " as " << compiled;
    }
  }
}

TEST(Verify, CatchesOneDroppedTermInOneElement) {
  for (const char* body : {kProductAsSum, kProductAsLoops, kProductInAVar}) {
    Call call(std::string("kernel f") + kProduct + " { " + body + " }");
    call.randomize();
    // A term a twenty-fifth as large as the average.
    call.set("A", 2 * 1024 + 500, 0.1);
    call.set("B", 500 * 7 + 3, 0.1);
    call.run();
    const Verification verification = call.verify();
    EXPECT_EQ(verification.checked_elements, 35);
    EXPECT_GT(verification.worst_share, 0);
    EXPECT_LT(verification.worst_share, 0.1);
    call.set("C", 2 * 7 + 3, call.get("C", 2 * 7 + 3) - 0.01);
    EXPECT_THAT(call.verdict(),
                AllOf(StartsWith("mismatch: C[2, 3] is wrong: got "), HasSubstr("expected"), HasSubstr("tolerance")));
  }
}

TEST(Verify, CatchesAProductAtLowerPrecision) {
  EXPECT_THAT(verdict_on(kProduct, kProductAsSum, "C[i, j] = sum[k](f32(f16(A[i, k])) * f32(f16(B[k, j])))"),
              StartsWith("mismatch"));
  EXPECT_THAT(verdict_on("(A: f64[300]) -> Y", "Y = sum[k](A[k])", "Y = f64(f32(sum[k](A[k])))"),
              StartsWith("mismatch"));
}

TEST(Verify, CatchesALostBlockOfALongSum) {
  EXPECT_THAT(verdict_on("(A: f32[500000]) -> Y", "Y = sum[k](A[k])", "Y = sum[k < 499000](A[k])"),
              StartsWith("mismatch"));
}

TEST(Verify, HoldsIntegersAndBasicOperationsExact) {
  Call call("kernel f(A: i32[4], X: f32[4]) -> (Y, Z) { Y[i] = A[i] * 1000003; Z[i] = (X[i] + 1) / 3 }");
  call.fill("A", {1, 2, 3, 4});
  call.fill("X", {1, 2, 3, 4});
  call.run();
  EXPECT_EQ(call.verify().worst_share, 0);
  call.set("Z", 1, 1 + 0x1p-23);
  EXPECT_EQ(call.verdict(), "mismatch: Z[1] is wrong: got 1.0000001, expected 1 with a tolerance of 0");
  call.set("Y", 3, 4000013);
  EXPECT_EQ(call.verdict(), "mismatch: Y[3] is wrong: got 4000013, expected 4000012 with a tolerance of 0");
}

TEST(Verify, AllowsFourUlpsInAFunctionButNotEight) {
  Call call("kernel f(x: f32) -> Y { Y = exp(x) }");
  call.fill("x", {0.5});
  call.run();
  const double nearest = call.get("Y", 0);
  for (const int ulps : {-8, -4, 4, 8}) {
    call.set("Y", 0, nearest + ulps * 0x1p-23);
    EXPECT_THAT(call.verdict(), StartsWith(std::abs(ulps) == 4 ? "no error" : "mismatch")) << ulps;
  }
}

TEST(Verify, SamplesCornersEdgesAndWhatLooksUnwritten) {
  constexpr int64_t kEffort = 200'000;
  Call call("kernel f(A: f32[300, 8], B: f32[8, 301]) -> C { C[i, j] = sum[k](A[i, k] * B[k, j]) }");
  call.randomize();
  call.run();
  const Verification verification = call.verify(kEffort);
  EXPECT_EQ(verification.total_elements, 300 * 301);
  EXPECT_LT(verification.checked_elements, verification.total_elements / 10);
  const auto expect_caught = [&](int64_t row, int64_t column, double wrong) {
    const double right = call.get("C", row * 301 + column);
    call.set("C", row * 301 + column, wrong);
    EXPECT_THAT(call.verdict(kEffort), HasSubstr("C[" + std::to_string(row) + ", " + std::to_string(column) + "]"));
    call.set("C", row * 301 + column, right);
  };
  expect_caught(299, 300, 0.5);
  expect_caught(0, 300, 0.5);
  expect_caught(123, 300, 0.5);
  expect_caught(299, 150, 0.5);
  expect_caught(100, 100, 0);
  expect_caught(101, 177, NAN);
  expect_caught(202, 55, -1e30);
}

TEST(Verify, SamplesAProductWrittenAsLoops) {
  // All of it would be 10^11 updates.
  Call call(R"(kernel f(A: f32[500000], inout C: f32[400, 500]) {
                 for i < 400 {
                   for j < 500 { C[i, j] *= 2 }
                   for k < 500000, j < 500 { C[i, j] += A[k] }
                 }
               })");
  call.set("A", 77, 3);
  call.remember_arguments();
  call.generate("C", [](int64_t) { return 3; });
  EXPECT_GE(call.verify(1).checked_elements, 1);
}

TEST(Verify, RunsLoopsThatCarryValuesInFull) {
  const std::string signature = "(inout A: f32[9, 9], I: i64[40], V: f32[40])";
  for (const std::string body : {
           "for t < 5, 1 <= i < 8, j < 9 { A[i, j] = (A[i - 1, j] + A[i + 1, j]) * 0.5 }",
           "for i < 9 { var s = 0.0; for j < 9 { s += A[i, j]; A[i, j] = s } }",
           "for i < 9, j < i { var t = A[i, j]; A[i, j] = A[j, i]; A[j, i] = t }",
           "for i < 9, j < 9 { A[i, 0] += 1; A[j, 0] *= 0.75 }",
           "var s = 0.0; for i < 9 { s = s * 0.5 + V[i]; A[i, i] = s }",
           "for u < 40, c < 9 { if V[u] > 0 { A[I[u], c] += V[u] } else { A[I[u], c] = 0 } }",
       }) {
    EXPECT_EQ(verdict_on(signature, body, body), "no error") << body;
    EXPECT_THAT(verdict_on(signature, body, body + "; A[4, 4] += 0.001"), StartsWith("mismatch: A[4, 4]")) << body;
  }
}

TEST(Verify, AcceptsEitherSideOfAThresholdWithinTheError) {
  const std::string source = R"(kernel f(A: f32[2, 3], T: f32[2]) -> (Y, Z, W, G, H) {
      S[i] = SUM
      Y = S[0] > 1; Z = floor(S[0] - 1e-7); W = argmax[i](S[i]); G = T[i32(S[0] - 1e-7)]
      H[i < 2] = 0
      if S[0] > 1 { H[0] = 1 } else { H[1] = 1 }
    })";
  const auto with_sum = [&](const std::string& sum) { return std::string(source).replace(source.find("SUM"), 3, sum); };
  Call call(with_sum("sum[k](A[i, k])"));
  call.fill("A", {1, 5e-8, 5e-8, 1 + 0x1p-23, 0, 0});
  call.fill("T", {10, 20});
  call.run_as(with_sum("A[i, 0] + A[i, 1] + A[i, 2]"));
  EXPECT_EQ(call.get("W", 0), 1);
  EXPECT_EQ(call.verdict(), "no error");
  call.run_as(with_sum("A[i, 2] + A[i, 1] + A[i, 0]"));
  EXPECT_EQ(call.get("W", 0), 0);
  EXPECT_EQ(call.verdict(), "no error");

  call.set("A", 1, 0.01);
  call.run();
  call.set("W", 0, 1);
  EXPECT_THAT(call.verdict(), StartsWith("mismatch: W"));
}

/// `H = f16(x); Y = f32(H) - 1`.
Program through_a_half(BufferRole role) {
  const Buffer x = make_buffer({.name = "x", .role = BufferRole::Input});
  const Buffer half = make_buffer({.name = "H", .type = ScalarType::F16, .role = role});
  const Buffer y = make_buffer({.name = "Y", .role = BufferRole::Result});
  return {.parameters = {x},
          .results = role == BufferRole::Result ? std::vector{half, y} : std::vector{y},
          .body = {{Definition{.tensor = half, .value = cast(ScalarType::F16, load(x, {}))}},
                   {Definition{.tensor = y, .value = cast(ScalarType::F32, load(half, {})) - 1}}}};
}

TEST(Verify, LetsOnlyAnIntermediateHalfStayUnrounded) {
  for (const BufferRole role : {BufferRole::Intermediate, BufferRole::Result}) {
    Call call(through_a_half(role));
    call.fill("x", {1 + 0x1p-12});
    call.run();
    EXPECT_EQ(call.verdict(), "no error");
    call.fill("Y", {0x1p-12});
    EXPECT_THAT(call.verdict(), StartsWith(role == BufferRole::Result ? "mismatch" : "no error"));
    call.fill("Y", {0x1p-10});
    EXPECT_THAT(call.verdict(), StartsWith("mismatch"));
  }
}

TEST(Verify, HoldsHalfProductsToTheirLastPlace) {
  const std::string signature = "(A: bf16[9, 200], B: bf16[200]) -> Y";
  const std::string body = "Y[i] = sum[k](A[i, k] * B[k])";
  EXPECT_EQ(verdict_on(signature, body, "Y[i] = sum[k < 200](A[i, 199 - k] * B[199 - k])"), "no error");
  EXPECT_THAT(verdict_on(signature, body, body + " * 1.004"), StartsWith("mismatch"));
}

TEST(Verify, AcceptsOnlineSoftmaxAndWelford) {
  const std::string signature = "(X: f32[6, 300], V: f32[300]) -> Y";
  const std::string attention = R"(S[i, j] = 30 * X[i, j]; Top[i] = max[j](S[i, j]); E[i, j] = exp(S[i, j] - Top[i])
                                   P[i, j] = E[i, j] / sum[k](E[i, k]); Y[i] = sum[j](P[i, j] * V[j]))";
  const std::string online = R"(Y[i < 6] = 0.0
      for i < 6 {
        var top = -inf; var total = 0.0; var y = 0.0
        for j < 300 {
          var s = 30 * X[i, j]; var next = max(top, s); var scale = exp(top - next)
          total = total * scale + exp(s - next); y = y * scale + exp(s - next) * V[j]; top = next
        }
        Y[i] = y * (1 / total)
      })";
  EXPECT_EQ(verdict_on(signature, attention, online), "no error");
  EXPECT_THAT(verdict_on(signature, attention, online + "; Y[3] += 0.001"), StartsWith("mismatch"));

  const std::string variance = R"(Z[i, j] = X[i, j] + 100; Mean[i] = sum[j](Z[i, j]) / 300
                                  Y[i] = sum[j]((Z[i, j] - Mean[i]) * (Z[i, j] - Mean[i])) / 300)";
  const std::string welford = R"(Y[i < 6] = 0.0
      for i < 6 {
        var mean = 0.0; var squares = 0.0
        for j < 300 { var z = X[i, j] + 100; var d = z - mean; mean += d / f32(j + 1); squares += d * (z - mean) }
        Y[i] = squares / 300
      })";
  EXPECT_EQ(verdict_on(signature, variance, welford), "no error");
}

TEST(Verify, TellsNanAndInfinitiesApart) {
  Call call("kernel f(A: f32[4, 2]) -> Y { Y[i] = sum[k](A[i, k]) }");
  call.fill("A", {NAN, 1, kInfinity, 1, kInfinity, -kInfinity, 1, 1});
  call.run();
  EXPECT_EQ(call.verify().checked_elements, 4);
  const std::vector<double> right = call.values("Y");
  const std::vector<double> wrong = {1, -kInfinity, kInfinity, NAN};
  for (size_t i = 0; i < wrong.size(); ++i) {
    call.fill("Y", right);
    call.set("Y", static_cast<int64_t>(i), wrong[i]);
    EXPECT_THAT(call.verdict(), StartsWith("mismatch")) << i;
  }
}

TEST(Verify, LetsAMaskedTermBeSkipped) {
  Call call("kernel f(S: f32[2], V: f32[2]) -> Y { Y = sum[j](exp(S[j]) * V[j]) }");
  call.fill("S", {0, -kInfinity});
  call.fill("V", {2, kInfinity});
  call.run();
  EXPECT_EQ(call.verdict(), "no error");
  call.set("Y", 0, 2);
  EXPECT_EQ(call.verdict(), "no error");
  call.set("Y", 0, 3);
  EXPECT_THAT(call.verdict(), StartsWith("mismatch"));
}

TEST(Verify, DoesNotCountWhatRoundingCouldMakeAnything) {
  Call call("kernel f(A: f32[3]) -> Y { Y = 1 / sum[k](A[k]) }");
  call.fill("A", {1, 1e-9, -1});
  call.run();
  EXPECT_EQ(call.verify().checked_elements, 0);
  EXPECT_EQ(call.verify().undecided_elements, 1);
}

TEST(Verify, ReportsACallThatShouldHaveFailed) {
  Call call("kernel f(A: f32[3], k: i64) -> Y { Y = A[k] }");
  call.fill("k", {3});
  call.remember_arguments();
  EXPECT_THAT(call.verdict(), StartsWith("mismatch: the call should have failed with `index`"));
}

}  // namespace
}  // namespace tw
