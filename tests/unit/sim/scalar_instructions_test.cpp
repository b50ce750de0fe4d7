#include <fmt/core.h>

#include "harness.h"

namespace tw {
namespace {

/// PTX that leaves its answer in the register `h`, `r` or `l`, or an expression in CUDA C++.
struct Case {
  std::string_view code;
  uint64_t expected;
};

constexpr auto kInstructions = std::to_array<Case>({
    {"cvt.rn.f16.f32 h, 0f3F801000;", 0x3C00},  // a tie
    {"cvt.rn.f16.f32 h, 0f3F801001;", 0x3C01},
    {"cvt.rn.f16.f32 h, 0f477FF000;", 0x7C00},
    {"cvt.rz.f16.f32 h, 0f7F000000;", 0x7BFF},
    {"cvt.rm.f16.f32 h, 0f80000001;", 0x8001},
    {"cvt.rp.f16.f32 h, 0f3F800001;", 0x3C01},
    {"cvt.rn.f16.f32 h, 0fFFC00000;", 0x7FFF},
    {"cvt.rn.f16.f64 h, 0d3FF0020000000001;", 0x3C01},  // rounded once
    {"cvt.rn.bf16.f32 h, 0f3F818000;", 0x3F82},
    {"cvt.rn.f16x2.f32 r, 0f3F800000, 0fC0000000;", 0x3C00C000},
    {"cvt.f32.f16 r, 0x8001;", 0xB3800000},
    {"cvt.rna.tf32.f32 r, 0f3F801000;", 0x3F802000},
    {"cvt.rn.tf32.f32 r, 0f3F801000;", 0x3F800000},
    {"cvt.rzi.s32.f32 r, 0fCF800000;", 0x80000000},
    {"cvt.rzi.u32.f32 r, 0fBFC00000;", 0},
    {"cvt.rni.s32.f32 r, 0f40200000;", 2},
    {"cvt.rzi.s8.f32 r, 0fC3800000;", 0xFFFFFF80},
    {"cvt.rzi.u64.f32 l, 0f7F800000;", ~uint64_t{0}},
    {"cvt.rzi.s32.f32 r, 0f7FC00000;", 0},
    {"cvt.rzi.s64.f32 l, 0f7FC00000;", uint64_t{1} << 63U},
    {"cvt.rn.f32.s64 r, 0x4000004000000001;", 0x5E800001},  // rounded once
    {"cvt.sat.u8.s32 r, -5;", 0},
    {"cvt.s64.s32 l, -5;", ~uint64_t{4}},
    {"min.f32 r, 0f7FC00000, 0f3F800000;", 0x3F800000},
    {"min.NaN.f32 r, 0f3F800000, 0f7FC00000;", 0x7FFFFFFF},
    {"min.f32 r, 0f00000000, 0f80000000;", 0x80000000},
    {"max.NaN.f32 r, 0f00000000, 0f80000000;", 0},
    {"max.s16 h, -1, 1;", 1},
    {"max.u16 h, -1, 1;", 0xFFFF},
    {"add.f16x2 r, 0x3C004000, 0x3C003C00;", 0x40004200},
    {"fma.rn.f32 r, 0f3F800001, 0f3F7FFFFE, 0fBF800000;", 0xA8800000},
    {"rcp.approx.ftz.f32 r, 0f7F000000;", 0},
    {"ex2.approx.f32 r, 0f40400000;", 0x41000000},
    {"mul.wide.s32 l, -2, 3;", ~uint64_t{5}},
    {"mad.hi.u32 r, 0x80000000, 6, 1;", 4},
    {"shr.s32 r, -8, 40;", 0xFFFFFFFF},
    {"prmt.b32 r, 0x83020100, 0x07060504, 0xB740;", 0xFF070400},
    {"setp.ltu.f32 p, 0f7FC00000, 0f00000000; selp.b32 r, 1, 2, p;", 1},
    {"setp.ne.f32 p, 0f7FC00000, 0f00000000; selp.b32 r, 1, 2, p;", 2},
    {"mov.b64 {_, r}, 0x100000002; mov.b64 l, {7, r};", 0x100000007},
    {"mov.b32 r, 0; again: add.u32 r, r, 3; setp.ge.s32 p, r, 10; @!p bra again; { .reg .b32 r; mov.b32 r, 0; }", 12},
    {"st.global.b32 [%1], 1; atom.global.add.f32 r, [%1], 0f00000001; ld.global.b32 r, [%1];", 0},  // flushed
    {"st.shared.b32 [%2], 1; atom.shared.add.f32 r, [%2], 0f00000001; ld.shared.b32 r, [%2];", 2},
    {"st.b16 [%1], 1; red.global.add.noftz.f16 [%1], 1; ld.relaxed.gpu.b16 h, [%1];", 2},
    {"st.v2.b32 [%1], {0, 0f3F800000}; red.global.add.v2.f32 [%1], {0f40000000, 0f40000000}; ld.b64 l, [%1];",
     0x4040000040000000},
    {"st.b32 [%1+4], 5; atom.cas.b32 r, [%1+4], 4, 9; atom.cas.b32 r, [%1+4], r, 8; ld.b32 r, [%1+4];", 8},
    {"st.b8 [%1], 0x80; ld.s8 r, [%1];", 0xFFFFFF80},
});

constexpr auto kExpressions = std::to_array<Case>({
    {"__float_as_uint(fmaxf(-0.0f, 0.0f))", 0},
    {"__double_as_longlong(pow(2.0, 0.5) - sqrt(2.0))", 0},
    {"__float_as_uint(rsqrtf(4) + erff(0) + fabs(-1.0f))", 0x3FC00000},
    {"sizeof(exp(1.0f)) + min(3, 4u) + max(-1ll, -2) + abs(-5)", 11},
    {"__float2int_rz(3e9f)", INT32_MAX},
    {"__umulhi(1u << 31, 6) + __popc(7) + __clz(1)", 37},
    {"(*scratch = 5, atomicMin((long long*)scratch, -1ll), atomicCAS(scratch, ~0ull, 3ull), *scratch)", 3},
    {"kTable[threadIdx.x + 1]", 20},
});

TEST(ScalarInstructions, GiveTheDocumentedBits) {
  std::string source = R"(__device__ const int kTable[] = {10, 20, 30};
extern "C" __global__ void run(unsigned long long* out, unsigned long long* scratch) {
  extern __shared__ char shared[];
  const unsigned base = __cvta_generic_to_shared(shared);
)";
  for (const Case& test : kInstructions) {
    const std::string_view last = test.code.substr(test.code.rfind(';', test.code.size() - 2) + 1);
    const std::string_view answer = last.find(" h,") != std::string_view::npos   ? "u16 %0, h"
                                    : last.find(" l,") != std::string_view::npos ? "u64 %0, l"
                                                                                 : "u32 %0, r";
    source += fmt::format(
        "asm volatile(\"{{ .reg .pred p; .reg .b16 h; .reg .b32 r; .reg .b64 l; {} cvt.u64.{}; }}\" : \"=l\"(*out++) : "
        "\"l\"(scratch), \"r\"(base));\n",
        test.code, answer);
  }
  for (const Case& test : kExpressions) source += fmt::format("*out++ = {};\n", test.code);
  std::vector<uint64_t> out(kInstructions.size() + kExpressions.size());
  std::vector<uint64_t> scratch(2);
  Arguments().output("out", out).output("scratch", scratch).launch({source + "}", chip(90), ""}, {"run", 1, 1, 16});
  size_t position = 0;
  for (const Case& test : kInstructions) EXPECT_EQ(out[position++], test.expected) << test.code;
  for (const Case& test : kExpressions) EXPECT_EQ(out[position++], test.expected) << test.code;
}

TEST(WarpInstructions, ShuffleAndVote) {
  const SimulatedModule module(R"(extern "C" __global__ void run(long long* out) {
    const int lane = threadIdx.x;
    out += 8 * lane;
    out[0] = __shfl_sync(~0u, lane, 9, 8);
    out[1] = __shfl_up_sync(~0u, lane, 3, 16);
    out[2] = __shfl_down_sync(~0u, (short)-lane, 3, 16);
    out[3] = __shfl_xor_sync(~0u, lane * 1e10, 5);
    out[4] = __ballot_sync(~0u, lane % 3 == 0);
    out[5] = __any_sync(~0u, lane == 7) + 2 * __all_sync(~0u, lane != 7);
    out[6] = __shfl_xor_sync(0xFFFFu << (lane & 16), lane, 15);
    if (lane < 16) out[7] = __shfl_xor_sync(~0u, lane, 16);
  })",
                               chip(75), "");
  std::vector<int64_t> out(size_t{8} * 32);
  Arguments().output("out", out).launch(module, {"run", 1, 32});
  for (int64_t lane = 0; lane < 32; ++lane) {
    EXPECT_THAT(
        std::span(out).subspan(8 * lane, 8),
        testing::ElementsAre(lane / 8 * 8 + 1, lane % 16 < 3 ? lane : lane - 3, lane % 16 > 12 ? -lane : -lane - 3,
                             (lane ^ 5) * 10'000'000'000, 0x49249249, 1, lane ^ 15, lane < 16 ? -1 : 0));
  }
}

}  // namespace
}  // namespace tw
