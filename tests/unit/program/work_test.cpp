#include "program/work.h"

#include <gtest/gtest.h>

#include "call.h"

namespace tw {
namespace {

TEST(Work, CountsAMatrixProductInEitherSpelling) {
  const std::string signature = "kernel f(A: f32[5, 7], B: f32[7, 3]) -> C { ";
  for (const std::string body : {"C[i, j] = sum[k](A[i, k] * B[k, j]) }",
                                 "C[i < 5, j < 3] = 0.0; for i < 5, k < 7, j < 3 { C[i, j] += A[i, k] * B[k, j] } }"}) {
    const Work work = count_work(specialized(signature + body));
    EXPECT_EQ(work.operations, 2 * 5 * 7 * 3);
    EXPECT_EQ(work.bytes, 4 * (35 + 21 + 15));
  }
}

TEST(Work, CountsNestedIndicesAsOneReduction) {
  const Program program = specialized("kernel f(A: f32[3, 3, 2]) -> Y { Y = sum[r, s, c](A[r, s, c] * A[s, r, c]) }");
  EXPECT_EQ(count_work(program).operations, 2 * 18);
}

TEST(Work, LeavesOutIndexArithmeticAndUnreadRows) {
  const Work work =
      count_work(specialized("kernel f(T: f16[1000, 8], I: i32[4]) -> Y { Y[u, c < 8] = T[I[u], 7 - c] }"));
  EXPECT_EQ(work.operations, 0);
  EXPECT_EQ(work.bytes, 2 * 32 + 4 * 4 + 2 * 32);
}

TEST(Work, MeasuresTrianglesSparseRowsAndRepeatedSweeps) {
  EXPECT_EQ(count_work(specialized("kernel f(A: f32[9]) -> Y { Y[i < 9] = sum[k <= i](A[k]) }")).operations, 45);
  const Program sparse =
      specialized("kernel f(P: i32[5], V: f32[40]) -> Y { Y[r < 4] = sum[P[r] <= k < P[r + 1]](V[k]) }");
  EXPECT_EQ(count_work(sparse).operations, 40);
  const Work sweeps = count_work(specialized("kernel f(inout A: f64[6]) { for t < 10, i < 6 { A[i] *= 2 } }"));
  EXPECT_EQ(sweeps.operations, 60);
  EXPECT_EQ(sweeps.bytes, 2 * 6 * 8);
}

}  // namespace
}  // namespace tw
