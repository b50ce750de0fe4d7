// The kernels here place each element by the formulas of the PTX manual.
#include <fmt/core.h>

#include <bit>
#include <cmath>
#include <random>

#include "harness.h"
#include "support/scalar_type.h"

namespace tw {
namespace {

/// Each computes D = A B + C from a row-major A and a column-major B, whose elements come one to a word.
constexpr std::string_view kMultiplying = R"cuda(
#define KERNEL(name) extern "C" __global__ void name(const unsigned* A, const unsigned* B, unsigned* C)
#define LANE const int group = threadIdx.x >> 2, member = threadIdx.x % 4;
#define PACK(bits, count, registers, element) \
  unsigned registers[4] = {}; \
  for (int i = 0; i < count; ++i) registers[i * bits / 32] |= (element) << i * bits % 32;
#define C_AT(i) C[(group + (i < 2 ? 0 : 8)) * 8 + member * 2 + (i & 1)]
#define MMA(shape, left, right) \
  asm("mma.sync.aligned." shape " {%0,%1,%2,%3}, " left ", " right ", {%0,%1,%2,%3};" \
      : "+r"(C_AT(0)), "+r"(C_AT(1)), "+r"(C_AT(2)), "+r"(C_AT(3)) \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#define HALF_K8(name, type) KERNEL(name) { LANE \
  PACK(16, 4, a, A[(group + (i < 2 ? 0 : 8)) * 8 + member * 2 + (i & 1)]) \
  PACK(16, 2, b, B[group * 8 + member * 2 + i]) \
  MMA("m16n8k8.row.col.f32." type "." type ".f32", "{%4,%5}", "{%8}") }
#define HALF_K16(name, type) KERNEL(name) { LANE \
  PACK(16, 8, a, A[(group + (i < 2 || (4 <= i && i < 6) ? 0 : 8)) * 16 + member * 2 + (i & 1) + (i < 4 ? 0 : 8)]) \
  PACK(16, 4, b, B[group * 16 + member * 2 + (i & 1) + (i < 2 ? 0 : 8)]) \
  MMA("m16n8k16.row.col.f32." type "." type ".f32", "{%4,%5,%6,%7}", "{%8,%9}") }
HALF_K8(f16_k8, "f16") HALF_K8(bf16_k8, "bf16") HALF_K16(f16_k16, "f16") HALF_K16(bf16_k16, "bf16")
KERNEL(tf32_k8) { LANE
  PACK(32, 4, a, A[(group + (i == 0 || i == 2 ? 0 : 8)) * 8 + member + (i < 2 ? 0 : 4)])
  PACK(32, 2, b, B[group * 8 + member + (i == 0 ? 0 : 4)])
  MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "{%4,%5,%6,%7}", "{%8,%9}")
}
KERNEL(s8_u8_k32) { LANE
  PACK(8, 16, a, A[(group + (i < 4 || (8 <= i && i < 12) ? 0 : 8)) * 32 + member * 4 + (i & 3) + (i < 8 ? 0 : 16)])
  PACK(8, 8, b, B[group * 32 + member * 4 + (i & 3) + (i < 4 ? 0 : 16)])
  MMA("m16n8k32.row.col.s32.s8.u8.s32", "{%4,%5,%6,%7}", "{%8,%9}")
}
KERNEL(u8_s8_k16) { LANE
  PACK(8, 4, a, A[group * 16 + member * 4 + i])
  PACK(8, 4, b, B[group * 16 + member * 4 + i])
  asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
      : "+r"(C_AT(0)), "+r"(C_AT(1)) : "r"(a[0]), "r"(b[0]));
}

// Matrix `i` has the elements 64 i + 8 row + column. It is loaded with .trans and stored without.
extern "C" __global__ void transpose(unsigned short* out, int offset) {
  extern __shared__ unsigned short tile[];
  for (int i = threadIdx.x; i < 128; i += 32) tile[i] = i;
  __syncwarp();
  const unsigned row = __cvta_generic_to_shared(tile) + threadIdx.x * 16 + offset;
  unsigned r[2];
  asm("ldmatrix.sync.aligned.m8n8.x2.trans.shared.b16 {%0,%1}, [%2];" : "=r"(r[0]), "=r"(r[1]) : "r"(row));
  asm("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0+256], {%1,%2};" :: "r"(row), "r"(r[0]), "r"(r[1]));
  __syncwarp();
  for (int i = threadIdx.x; i < 128; i += 32) out[i] = tile[128 + i];
}
)cuda";

const SimulatedModule& multiplying() {
  static const SimulatedModule kModule(std::string(kMultiplying), chip(90), "");
  return kModule;
}

uint32_t encode(ScalarType type, double value) {
  if (is_half(type)) return round_to_half(type, value);
  if (type == ScalarType::F32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  return static_cast<uint32_t>(static_cast<int>(value)) & (type == ScalarType::I32 ? ~0U : 0xFFU);
}

/// Whole numbers that the type holds exactly.
struct Numbers {
  Numbers(ScalarType type, int count, unsigned seed) : values(count), bits(count) {
    std::minstd_rand random(seed);
    for (int i = 0; i < count; ++i) {
      values[i] = static_cast<int>(random() % 256) - (type == ScalarType::U8 ? 0 : 128);
      bits[i] = encode(type, values[i]);
    }
  }

  std::vector<int> values;
  std::vector<uint32_t> bits;
};

void expect_product(const std::string& function, ScalarType a_type, ScalarType b_type, int rows, int depth) {
  const ScalarType c_type = is_float(a_type) ? ScalarType::F32 : ScalarType::I32;
  const Numbers a(a_type, rows * depth, 1);
  const Numbers b(b_type, 8 * depth, 2);
  Numbers c(c_type, rows * 8, 3);
  Arguments().input("A", a.bits).input("B", b.bits).output("C", c.bits).launch(multiplying(), {function, 1, 32});
  for (int i = 0; i < rows * 8; ++i) {
    int sum = c.values[i];
    for (int k = 0; k < depth; ++k) sum += a.values[i / 8 * depth + k] * b.values[i % 8 * depth + k];
    ASSERT_EQ(c.bits[i], encode(c_type, sum)) << function << " at " << i;
  }
}

TEST(MatrixInstructions, EachShapeMultiplies) {
  using enum ScalarType;
  expect_product("f16_k8", F16, F16, 16, 8);
  expect_product("bf16_k8", BF16, BF16, 16, 8);
  expect_product("f16_k16", F16, F16, 16, 16);
  expect_product("bf16_k16", BF16, BF16, 16, 16);
  expect_product("tf32_k8", F32, F32, 16, 8);
  expect_product("s8_u8_k32", I8, U8, 16, 32);
  expect_product("u8_s8_k16", U8, I8, 8, 16);
}

/// `start` plus `count` products of `a` and `b`.
float sum_of(ScalarType type, float start, int count, double a, double b) {
  const std::string function = type == ScalarType::F32 ? "tf32_k8" : fmt::format("{}_k16", name_of(type));
  std::vector<uint32_t> left(256);
  std::vector<uint32_t> right(128);
  std::fill_n(left.begin(), count, encode(type, a));
  std::fill_n(right.begin(), count, encode(type, b));
  std::vector<float> sums(128, start);
  Arguments().input("A", left).input("B", right).output("C", sums).launch(multiplying(), {function, 1, 32});
  return sums[0];
}

// The first three were measured on an H200.
TEST(MatrixInstructions, SumsTruncate) {
  using enum ScalarType;
  EXPECT_EQ(sum_of(F16, 1, 1, 0x3p-13, 0x1p-12), 1);
  EXPECT_EQ(sum_of(F16, 1, 4, 0x1p-13, 0x1p-12), 1 + 0x1p-23F);
  EXPECT_EQ(sum_of(F16, 1, 16, 0x1p-13, 0x1p-13), 1);
  EXPECT_EQ(sum_of(F32, 0, 1, 1 + 0x3p-12, 1), 1);
}

TEST(MatrixInstructions, SumsReachTheEndsOfTheRange) {
  using enum ScalarType;
  EXPECT_EQ(sum_of(F16, 0, 1, 0x1p-24, 0x3p-24), 0x3p-48F);
  EXPECT_EQ(sum_of(F16, 0x1.fp30F, 16, 0x1.f8p15, 0x1.f8p15), 0x1.fp30 + 16 * 0x1.f8p15 * 0x1.f8p15);
  EXPECT_EQ(sum_of(BF16, 0, 2, 0x1p-70, 0x1p-70), 0x1p-139F);
  EXPECT_EQ(sum_of(BF16, 0, 1, 0x1p63, 0x1p64), 0x1p127F);
  EXPECT_EQ(sum_of(BF16, 0, 2, 0x1p63, -0x1p64), -INFINITY);
  EXPECT_EQ(sum_of(F16, 1e-40F, 0, 0, 0), 1e-40F);
  EXPECT_EQ(sum_of(F16, INFINITY, 1, 1, 1), INFINITY);
  EXPECT_TRUE(std::isnan(sum_of(F16, 1, 1, INFINITY, 0)));
  EXPECT_TRUE(std::isnan(sum_of(F16, 1, 1, 1, NAN)));
}

TEST(MatrixInstructions, MatricesMoveTransposed) {
  std::vector<uint16_t> out(128);
  Arguments().output("out", out).value(0).launch(multiplying(), {"transpose", 1, 32, 512});
  for (int i = 0; i < 128; ++i) ASSERT_EQ(out[i], i / 64 * 64 + i % 8 * 8 + i % 64 / 8);
  EXPECT_THAT(Arguments().output("out", out).value(8).fault(multiplying(), {"transpose", 1, 32, 1024}),
              says("makes a misaligned access at byte 8 of shared memory", "needs a multiple of 16 bytes"));
  EXPECT_THAT(Arguments().output("out", out).value(0).fault(multiplying(), {"transpose", 1, 16, 512}),
              says("executes ldmatrix", "with only the lanes 0x0000ffff"));
}

/// D = A B of 64 x 24 x 16 by `wgmma`, from an image of shared memory. With `mode` 4, A comes from registers.
constexpr std::string_view kWarpgroup = R"cuda(
#define WGMMA(left, transposes) \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, 0, 0; wgmma.mma_async.sync.aligned.m64n24k16.f32.f16.f16 " \
               "{%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11}, " left ", %13, p, 1, -1, " transposes "; }" \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]), "+f"(d[4]), "+f"(d[5]), "+f"(d[6]), "+f"(d[7]), \
                 "+f"(d[8]), "+f"(d[9]), "+f"(d[10]), "+f"(d[11]) \
               : "l"(a), "l"(b), "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]))
extern "C" __global__ void run(const uint4* image, const unsigned* A, float* D, unsigned long long a,
                               unsigned long long b, int mode, bool fences) {
  extern __shared__ __align__(1024) uint4 shared[];
  const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4, member = threadIdx.x % 4;
  for (int i = threadIdx.x; i < 1024; i += blockDim.x) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"((unsigned)__cvta_generic_to_shared(shared + i)), "l"(image + i));
  }
  if (!fences) asm volatile("fence.proxy.async;");
  asm volatile("cp.async.wait_all;");
  if (fences) asm volatile("fence.proxy.async;");
  __syncthreads();
  unsigned r[4];
  for (int i = 0; i < 4; ++i) r[i] = A[(row + i % 2 * 8) * 8 + member + i / 2 * 4];
  float d[12];
  asm volatile("wgmma.fence.sync.aligned;");
  if (mode == 0) WGMMA("%12", "0, 0");
  if (mode == 3) WGMMA("%12", "1, 1");
  if (mode == 4) WGMMA("{%14,%15,%16,%17}", "0");
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;");
  for (int i = 0; i < 12; ++i) D[(row + i % 4 / 2 * 8) * 24 + i / 4 * 8 + member * 2 + i % 2] = d[i];
}

extern "C" __global__ void __launch_bounds__(256, 2) budgets(int mode) {
  if (threadIdx.x < 128) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
  else if (mode == 0) asm volatile("setmaxnreg.inc.sync.aligned.u32 216;");
  else if (mode == 1) asm volatile("setmaxnreg.inc.sync.aligned.u32 224;");
  else if (mode == 2) asm volatile("setmaxnreg.inc.sync.aligned.u32 120;");
  else asm volatile("setmaxnreg.inc.sync.aligned.u32 130;");
}
extern "C" __global__ void unbounded() { asm volatile("setmaxnreg.dec.sync.aligned.u32 40;"); }
)cuda";

class Warpgroup : public testing::Test {
 protected:
  static const SimulatedModule& module() {
    static const SimulatedModule kModule(std::string(kWarpgroup), chip(90), "");
    return kModule;
  }

  /// Stores a matrix as atoms of eight rows of `span` bytes, and returns its descriptor.
  uint64_t store(const Numbers& matrix, int start, int span, bool transposed) {
    const int row_bytes = std::max(span, 16);
    const int row_elements = row_bytes / 2;
    const int along_k = transposed || span == 0 ? 8 * row_bytes : 16;
    const int along_lines = transposed || span == 0 ? 16 * row_bytes : 8 * row_bytes;
    for (int i = 0; i < std::ssize(matrix.bits); ++i) {
      const auto [line, k] = std::div(i, 16);
      const int row = transposed ? k % 8 : line % 8;
      const int column = transposed ? line % row_elements : k % 8;
      int byte =
          start + line / (transposed ? row_elements : 8) * along_lines + k / 8 * along_k + row * row_bytes + 2 * column;
      byte ^= byte / 128 % (row_bytes / 16) * 16;
      image[byte / 2] = static_cast<uint16_t>(matrix.bits[i]);
    }
    const bool leads_along_lines = transposed && span > 0;
    const uint64_t leading = leads_along_lines ? along_lines : along_k;
    const uint64_t stride = leads_along_lines ? along_k : along_lines;
    const uint64_t mode = span == 128 ? 1 : span == 64 ? 2 : span == 32 ? 3 : 0;
    return (1024 + start) / 16 | leading / 16 << 16U | stride / 16 << 32U | mode << 62U;
  }

  Arguments arguments(int span, int mode, bool fences = true) {
    Arguments all;
    all.input("image", image).input("A", a_halves).output("D", d);
    all.value(store(a, 0, span, mode == 3)).value(store(b, 8192, span, mode == 3)).value(mode).value(fences);
    return all;
  }

  Numbers a{ScalarType::F16, 64 * 16, 1};
  Numbers b{ScalarType::F16, 24 * 16, 2};
  std::vector<uint16_t> a_halves{a.bits.begin(), a.bits.end()};
  std::vector<uint16_t> image = std::vector<uint16_t>(8192, 0xFFFF);
  std::vector<float> d = std::vector<float>(size_t{64} * 24);
};

TEST_F(Warpgroup, MultipliesInEachLayout) {
  for (const int span : {0, 32, 64, 128}) {
    for (const int mode : {0, 3, 4}) {
      std::ranges::fill(image, 0xFFFF);
      std::ranges::fill(d, NAN);
      arguments(span, mode).launch(module(), {"run", 1, 128, 16384});
      for (int i = 0; i < 64 * 24; ++i) {
        int sum = 0;
        for (int k = 0; k < 16; ++k) sum -= a.values[i / 24 * 16 + k] * b.values[i % 24 * 16 + k];
        ASSERT_EQ(d[i], sum) << "span " << span << ", mode " << mode << ", at " << i;
      }
    }
  }
}

TEST_F(Warpgroup, TheProxyFenceComesAfterTheCopiesHaveLanded) {
  EXPECT_THAT(arguments(128, 0, false).fault(module(), {"run", 1, 128, 16384}),
              says("executes wgmma", "after a write by cp.async", "with no fence.proxy.async"));
}

TEST_F(Warpgroup, NeedsAllItsWarps) {
  EXPECT_THAT(arguments(128, 0).fault(module(), {"run", 1, 96, 16384}), says("without all four warps"));
}

TEST_F(Warpgroup, RegisterBudgetsMustFitTheBlock) {
  Arguments().value(0).launch(module(), {"budgets", 8, 256});
  EXPECT_THAT(Arguments().value(1).fault(module(), {"budgets", 1, 256}),
              says("deadlock", "at setmaxnreg for 224 registers"));
  EXPECT_THAT(Arguments().value(2).fault(module(), {"budgets", 1, 256}), says("for 120 registers while it has 128"));
  EXPECT_THAT(Arguments().value(3).fault(module(), {"budgets", 1, 256}), says("130 registers, not a multiple of 8"));
  EXPECT_THAT(Arguments().fault(module(), {"unbounded", 1, 128}), says("ignored without __launch_bounds__"));
}

}  // namespace
}  // namespace tw
