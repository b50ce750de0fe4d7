#include <gmock/gmock.h>

#include "../helpers.h"
#include "codegen/cuda/generate.h"
#include "gpu_samples.h"
#include "support/large_stack.h"

namespace tw {
namespace {

using enum ScalarType;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

using Kind = GpuParameter::Kind;

Expr first(const Buffer& buffer) { return element(buffer, index_constant(0)); }

size_t occurrences(const std::string& text, const std::string& part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

TEST(CudaSource, ReadsLikeTheKernel) {
  Sample sample(80);
  const Buffer x = sample.argument("X", F32, 1024);
  sample.argument("unused", F64, 1);
  const Buffer y = sample.result("Y", F32, 1024);
  sample.kernel("Y", 4, 128, [&](KernelBuilder& builder) {
    builder.unrolled("i", 2, [&](const Expr& i) {
      const Expr at = builder.block() * 256 + builder.thread() + i * 128;
      builder.store(element(y, at), builder.evaluate(call(Op::Exp, {element(x, at)}) * 2 + 1));
    });
  });
  EXPECT_EQ(sample.source(), R"(// CUDA C++ for sm_80, to be compiled with --fmad=false.
using i32 = int;
using f32 = float;

// 4 blocks of 128 threads, with 0 bytes of shared memory.
extern "C" __global__ void __launch_bounds__(128, 1)
compute_Y(const f32* __restrict__ X, f32* __restrict__ Y) {
  const i32 block = i32(blockIdx.x);
  const i32 thread = i32(threadIdx.x);
  #pragma unroll
  for (i32 i = 0; i < 2; ++i) {
    Y[block * 256 + thread + i * 128] = fmaf(expf(X[block * 256 + thread + i * 128]), 2.0f, 1.0f);
  }
}
)");
}

TEST(CudaSource, WidensOnlyWhatMayOverflow) {
  Sample sample(80);
  const Buffer y = sample.result("Y", U8, int64_t{1} << 40);
  sample.kernel("Y", 1 << 20, 1024, [&](KernelBuilder& builder) {
    builder.store(element(y, builder.block() * (1 << 20) + floor_div(builder.thread(), 3)), integer_constant(U8, 1));
  });
  EXPECT_THAT(sample.source(), HasSubstr("Y[i64(block) * 1048576 + i32(u32(thread) / 3u)] = u8(1);"));
}

TEST(CudaSource, SaturatesByInstructionAsCudasCastsAreUndefinedOutOfRange) {
  Sample sample(80);
  const Buffer x = sample.argument("X", F32, 1);
  const Buffer y = sample.result("Y", U32, 1);
  sample.kernel("Y", 1, 1,
                [&](KernelBuilder& builder) { builder.store(first(y), builder.evaluate(cast(U32, first(x)))); });
  EXPECT_THAT(sample.source(), AllOf(HasSubstr("cvt.rzi.u32.f32"), Not(HasSubstr("__float2"))));
}

TEST(CudaSource, TakesOnlyWhatItTouchesAndPromisesOnlyWhatIsTrue) {
  Sample sample(90);
  const Buffer scale = sample.argument("scale", F32, 1, BufferRole::Input, {.alignment = 4, .by_value = true});
  const Buffer y = sample.result("Y", F32, 1);
  const Buffer early = sample.scratch("early", F32, 8, 0);
  const Buffer late = sample.scratch("late", F32, 8, 16);
  const Buffer apart = sample.scratch("apart", F32, 8, 256);
  sample.kernel("a", 1, 1, [&](KernelBuilder& builder) {
    builder.kernel().loop_indices = {make_var("outer"), make_var("step")};
    builder.store(first(late), first(early) * first(apart) * first(scale));
    builder.add({LaneFail{.site = 2, .value = builder.kernel().loop_indices[1]}});
  });
  sample.kernel("a", 1, 2, [&](KernelBuilder& builder) {
    builder.barrier();
    builder.store(first(y), first(late));
  });
  const GpuSource source = generate_cuda(sample.program(), sample.gpu());
  EXPECT_THAT(source.text,
              AllOf(HasSubstr("compute_a(const f32 scale, f32* early, f32* late, const f32* __restrict__ apart,"),
                    HasSubstr("compute_a_2(f32* Y, const f32* __restrict__ late)")));
  std::vector<std::tuple<Kind, int64_t, int>> parameters;
  for (const auto& [kind, position, bytes, tensor_bytes] : source.plan.launches.at(0).parameters) {
    parameters.emplace_back(kind, position, bytes);
  }
  EXPECT_THAT(parameters, ElementsAre(std::tuple(Kind::Value, 0, 4), std::tuple(Kind::Scratch, 0, 8),
                                      std::tuple(Kind::Scratch, 16, 8), std::tuple(Kind::Scratch, 256, 8),
                                      std::tuple(Kind::LoopIndex, 1, 8), std::tuple(Kind::Failure, 0, 8)));
  EXPECT_TRUE(source.plan.can_fail);
  EXPECT_EQ(source.plan.scratch_bytes, 288);
}

TEST(CudaSource, WrapsEachInstructionOnce) {
  Sample sample(90);
  sample.kernel("a", 1, 32, [&](KernelBuilder& builder) {
    const Buffer totals = builder.registers("totals", F32, 4);
    for (const int64_t start : {0, 2}) {
      builder.add({LaneInstruction{.name = "pair",
                                   .text = "add.f32 %0, %0, %2; add.f32 %1, %1, %2;",
                                   .operands = {{LaneOperand::Kind::InOut, element(totals, index_constant(start))},
                                                {LaneOperand::Kind::InOut, element(totals, index_constant(start + 1))},
                                                {LaneOperand::Kind::In, real_constant(F32, 1)}}}});
    }
  });
  const std::string source = sample.source();
  EXPECT_EQ(occurrences(source, "asm volatile"), 1);
  EXPECT_THAT(source, AllOf(HasSubstr(R"("+f"(a[0]), "+f"(a[1]) : "f"(b) : "memory")"),
                            HasSubstr("ptx_pair(&totals[2], 1.0f);"), Not(HasSubstr("shared_memory"))));
}

TEST(CudaSource, GrowsWithAGraphAndNotWithItsTree) {
  constexpr size_t kDepth = 3000;
  const std::string source = on_large_stack([] {
    Sample sample(80);
    const Buffer y = sample.argument("Y", I64, 2, BufferRole::InOut);
    sample.kernel("Y", 1, 1, [&](KernelBuilder& builder) {
      Expr shared = first(y);
      Expr deep = shared;
      for (size_t i = 0; i < kDepth; ++i) {
        shared = call(Op::Xor, {shared * shared, shared});
        deep = call(Op::Not, {deep});
      }
      builder.store(first(y), shared + deep);
    });
    return sample.source();
  });
  EXPECT_LT(source.size(), 100 * kDepth);
  EXPECT_THAT(source, Not(testing::ContainsRegex("[^\n]{200}")));
}

TEST(CudaSource, RefusesMoreParametersThanADriverTakes) {
  const auto source_for = [](int count) {
    Sample sample(80);
    sample.kernel("Y", 1, 1, [&](KernelBuilder& builder) {
      for (int i = 0; i < count; ++i) builder.store(first(sample.result("Y", I32, 1)), integer_constant(I32, i));
    });
    return sample.source();
  };
  EXPECT_THAT(source_for(4095), HasSubstr("Y_4095[0] = 4094;"));
  const Diagnostic refusal = failure_of([&] { return source_for(4096); });
  EXPECT_EQ(refusal.code, Code::Limit);
  EXPECT_THAT(refusal.message, HasSubstr("4096 parameters in 32768 bytes"));
}

}  // namespace
}  // namespace tw
