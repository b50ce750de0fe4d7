#include <gmock/gmock.h>

#include "../helpers.h"
#include "harness.h"

namespace tw {
namespace {

using testing::HasSubstr;

constexpr const char* kCopy = "kernel f(X: f32[N]) -> Y { Y[i] = X[i] }";

/// Runs statements in place of a copy from X to Y.
AscendOutcome run(const std::string& body, int64_t size = 64, int chip = 910, int64_t cores = 1) {
  AscendCall call(kCopy, {.sizes = {{"N", size}}}, chip);
  call.code.plan.launches.front().blocks = cores;
  return call.run(R"(
#define FLAG(from, to) set_flag(PIPE_##from, PIPE_##to, EVENT_ID0), wait_flag(PIPE_##from, PIPE_##to, EVENT_ID0)
#define LOAD(blocks) copy_gm_to_ubuf(a, X, 0, 1, blocks, 0, 0)
#define STORE(from, blocks) copy_ubuf_to_gm(Y, from, 0, 1, blocks, 0, 0)
#define ADD(to, x, y) vadd(to, x, y, 1, 1, 1, 1, 8, 8, 8)
#define MAD(at) mad(total, left + at / 2, right, 16, 16, 16, 1)
#define DRAIN pipe_barrier(PIPE_ALL)
extern "C" __global__ __aicore__ void compute_Y(__gm__ float* X, __gm__ float* Y) {
  __ubuf__ float* a = (__ubuf__ float*)0;
  __ubuf__ float* b = (__ubuf__ float*)1024;
  __ca__ half* left = (__ca__ half*)0;
  __cb__ half* right = (__cb__ half*)0;
  __cc__ float* total = (__cc__ float*)0;
  set_vector_mask(-1, -1);
  )" + body + ";\n  DRAIN;\n}",
                  chip);
}

TEST(AscendSimulator, ItReportsEachKindOfFault) {
  for (const auto& [body, words] : std::initializer_list<std::pair<const char*, const char*>>{
           {"LOAD(8); STORE(a, 8)", "is a hazard"},
           {"LOAD(8); FLAG(MTE2, V); a[0] = 1", "is a hazard"},
           {"LOAD(8); DRAIN; ADD(b, a, a); ADD(a, b, b)", "is not ordered after what V"},
           {"LOAD(8); DRAIN; ADD(a + 8, a, a)", "a hazard to itself"},
           {"LOAD(8); DRAIN; vadd(a + 64, a, b, 2, 1, 1, 1, 0, 8, 8)", "a hazard to itself"},
           {"auto u = (__ubuf__ uint16_t*)0; vand(u, u + 512, u, 2, 1, 1, 1, 0, 8, 0)", "a hazard to itself"},
           {"vconv_f322f16((__ubuf__ half*)0, b, 1, 2, 1, 4, 8)", "on its narrow side"},
           {"MAD(0); MAD(0)", "is not ordered after what M"},
           {"MAD(32)", "is misaligned"},
           {"MAD(65536)", "overflows L0A"},
           {"LOAD(8); DRAIN; STORE(a, 8); return", "may still be running when the kernel ends"},
           {"FLAG(V, MTE3); FLAG(V, MTE3)", "may set flag 0 from V to MTE3 again"},
           {"set_flag(PIPE_V, PIPE_S, EVENT_ID1)", "is unmatched"},
           {"wait_flag(PIPE_V, PIPE_M, EVENT_ID1)", "wait_flag on pipe M of core 0 is in a deadlock"},
           {"set_flag(PIPE_V, PIPE_S, EVENT_ID4)", "'id' out of range"},
           {"copy_gm_to_ubuf((__ubuf__ float*)262112, X, 0, 1, 2, 0, 0)", "overflows UB"},
           {"copy_gm_to_ubuf((__cbuf__ float*)0, X, 0, 1, 2, 0, 0)", "overflows UB"},
           {"copy_gm_to_ubuf(a + 1, X, 0, 1, 1, 0, 0)", "is misaligned"},
           {"LOAD(10)", "overflows 'X'"},
           {"STORE(a, 9)", "overflows 'Y'"},
           {"copy_ubuf_to_gm(X, a, 0, 1, 1, 0, 0)", "writes to the input 'X'"},
           {"vadd(a, a, a, 256, 1, 1, 1, 8, 8, 8)", "'repeat' out of range"},
           {"set_vector_mask(1, 0); ADD(a, a, a)", "an empty mask"},
           {"Y[0] = 1", "writes outside UB"},
           {"a[0] = b[0]", "reads junk"},
           {"LOAD(7); DRAIN; ADD(b, a, a); DRAIN; STORE(b, 8)", "junk reaches element 56 of 'Y'"},
       }) {
    const Diagnostic failure = failure_of([&, text = body] { return run(text); });
    EXPECT_EQ(failure.code, Code::Crash) << body;
    EXPECT_THAT(failure.message, HasSubstr(words)) << body;
  }
}

TEST(AscendSimulator, ABlockThatSpillsIsCaught) {
  const std::string copy = "LOAD(1); DRAIN; ADD(b, a, a); DRAIN; STORE(b, 1)";
  EXPECT_THAT(failure_of([&] { return run(copy, 5); }).message, HasSubstr("changes the bytes past the end of 'Y'"));
  const std::string halves = "LOAD(1); DRAIN; copy_ubuf_to_gm(Y + 5 * block_idx, a, 0, 1, 1, 0, 0)";
  EXPECT_THAT(failure_of([&] { return run(halves, 13, 910, 2); }).message, HasSubstr("is in a race"));
}

TEST(AscendSimulator, EachTensorInScratchMemoryHasItsOwnEnd) {
  AscendCall call("kernel f(X: f32[N]) -> Y { T[i] = sum[k < 9](X[i] * k)\n Y[i] = T[i] + T[N - 1 - i] }",
                  {.sizes = {{"N", 64}}}, 910);
  EXPECT_FALSE(call.run(call.code.image, 910).failure);
  call.code.plan.launches.front().parameters.back().tensor_bytes -= 4;
  EXPECT_THAT(failure_of([&] { return call.run(call.code.image, 910); }).message,
              HasSubstr("overflows a tensor in scratch memory: it writes up to byte 256 of 252"));
}

TEST(AscendSimulator, AFaultQuotesBothLines) {
  const Diagnostic failure = failure_of([] { return run("LOAD(8);\nSTORE(a, 8)"); });
  EXPECT_THAT(failure.notes, testing::UnorderedElementsAre(HasSubstr("LOAD(8)"), HasSubstr("STORE(a, 8)")));
}

TEST(AscendSimulator, EachChipHasItsOwnInstructions) {
  const std::string divides = "LOAD(8); FLAG(MTE2, V); vdiv(b, a, a, 1, 1, 1, 1, 8, 8, 8); FLAG(V, MTE3); STORE(b, 8)";
  EXPECT_GT(run(divides).estimate.pipe_use[static_cast<size_t>(Pipe::V)], 0);
  EXPECT_THAT(failure_of([&] { return run(divides, 64, 310); }).message,
              HasSubstr("does not exist for f32 on the 310"));
}

TEST(AscendSimulator, AKernelForOneChipIsRefusedOnTheOther) {
  for (const auto& [made_for, other] : {std::pair(910, 310), std::pair(310, 910)}) {
    const AscendCall call(kCopy, {.sizes = {{"N", 64}}}, made_for);
    const Diagnostic failure = failure_of([&, chip = other] { return call.run(call.code.image, chip); });
    EXPECT_EQ(failure.code, Code::Device);
    EXPECT_THAT(failure.message, HasSubstr("made for the Ascend " + std::to_string(made_for)));
  }
}

}  // namespace
}  // namespace tw
