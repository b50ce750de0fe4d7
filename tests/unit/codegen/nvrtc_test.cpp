#include "codegen/cuda/nvrtc.h"

#include <gmock/gmock.h>

#include <future>

#include "../helpers.h"
#include "codegen/cuda/resource_report.h"
#include "gpu_samples.h"

namespace tw {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr auto kStore = R"(extern "C" __global__ void __launch_bounds__(32, 1) store(int* to) { *to = 1; })";

TEST(ResourceReport, GivesEachEntryItsOwnFigures) {
  const auto functions = cuda::read_resource_report(R"(ptxas info    : 0 bytes gmem
ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions are serialized due to a call in the function 'b'
ptxas info    : Compiling entry function 'b_2' for 'sm_90a'
ptxas info    : Function properties for b_2
    72 bytes stack frame, 64 bytes spill stores, 132 bytes spill loads
ptxas info    : Used 128 registers, used 1 barriers, 72 bytes cumulative stack size
ptxas info    : Function properties for __internal_trig_reduction_slowpathd
    40 bytes stack frame, 8 bytes spill stores, 8 bytes spill loads
ptxas info    : Compiling entry function 'b' for 'sm_90a'
ptxas info    : Function properties for b
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 9 registers, 368 bytes cmem[0])");
  ASSERT_EQ(functions.size(), 2);
  const FunctionResources& spilling = functions.at("b_2");
  EXPECT_EQ(std::tuple(spilling.registers, spilling.spill_bytes, spilling.stack_bytes), std::tuple(128, 64, 72));
  EXPECT_THAT(spilling.complaint, IsEmpty());
  EXPECT_EQ(functions.at("b").registers, 9);
  EXPECT_THAT(functions.at("b").complaint, StartsWith("(C7510) Potential"));
}

TEST(MissingNvrtc, IsADeviceErrorThatSaysWhatToInstall) {
  const char* own = std::getenv("TILEWRIGHT_NVRTC");
  const std::string before = own == nullptr ? "" : own;
  for (const char* library : {"/no/such/libnvrtc.so", "libm.so.6"}) {
    setenv("TILEWRIGHT_NVRTC", library, 1);
    const Diagnostic failure = failure_of([] { return compile_cuda(kStore, chip(80)); });
    EXPECT_EQ(failure.code, Code::Device);
    EXPECT_THAT(failure.message, HasSubstr(library));
    EXPECT_THAT(failure.hint, HasSubstr("pip install"));
    EXPECT_EQ(failure_of(nvrtc_version).code, Code::Device);
  }
  setenv("TILEWRIGHT_NVRTC", before.c_str(), 1);
}

class Nvrtc : public testing::Test {
  void SetUp() override {
    try {
      nvrtc_version();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }
};

TEST_F(Nvrtc, AcceptsEveryOperationAndName) {
  for (const int capability : {75, 90}) {
    Sample sample(capability);
    for (const ScalarType type : all_types()) add_operations(sample, type);
    add_atomics(sample);
    add_exchanges(sample);
    add_hostile_names(sample);
    const CudaBinary binary = compile_cuda(sample.source(), sample.gpu());
    EXPECT_EQ(binary.functions.size(), sample.program().kernels.size());
    EXPECT_THAT(binary.ptx, HasSubstr(".target " + sample.gpu().architecture()));
    EXPECT_THAT(binary.image, StartsWith("\177ELF"));
  }
}

TEST_F(Nvrtc, KeepsPunnedArraysInRegisters) {
  Sample sample(80);
  const Buffer x = sample.argument("X", ScalarType::F16, 256);
  const Buffer y = sample.result("Y", ScalarType::F32, 256);
  sample.kernel("Y", 1, 32, [&](KernelBuilder& builder) {
    const Buffer halves = builder.registers("halves", ScalarType::F16, 8);
    const Buffer words = builder.registers("words", ScalarType::U32, 4);
    builder.copy(element(words, index_constant(0)), element(x, builder.thread() * 8), 8);
    builder.copy(element(halves, index_constant(0)), element(words, index_constant(0)), 4);
    builder.unrolled("i", 8, [&](const Expr& i) {
      builder.store(element(y, builder.thread() + i * 32), cast(ScalarType::F32, element(halves, i)));
    });
  });
  const CudaBinary binary = compile_cuda(sample.source(), sample.gpu());
  EXPECT_EQ(binary.functions.at("compute_Y").stack_bytes, 0);
  EXPECT_THAT(binary.ptx, AllOf(HasSubstr("ld.global.nc.v4"), HasSubstr("+896]")));
}

TEST_F(Nvrtc, TakesMoreThanFourKibibytesOfParameters) {
  Sample sample(75);
  sample.kernel("Y", 1, 1, [&](KernelBuilder& builder) {
    for (int i = 0; i < 520; ++i) {
      builder.store(element(sample.result("Y", ScalarType::I64, 1), index_constant(0)), index_constant(i));
    }
  });
  EXPECT_GT(compile_cuda(sample.source(), sample.gpu()).functions.at("compute_Y").registers, 0);
}

TEST_F(Nvrtc, ReportsSpillsAndComplaints) {
  const CudaBinary binary = compile_cuda(R"(
extern "C" __global__ void __launch_bounds__(1024, 2) spills(volatile int* at) {
  int kept[64];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) kept[i] = at[i];
  _Pragma("unroll") for (int i = 0; i < 64; ++i) at[i] = kept[63 - i];
}
extern "C" __global__ void __launch_bounds__(128, 1) unfenced(float* at, unsigned long long operand) {
  float d[4] = {at[0], at[1], at[2], at[3]};
  asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;"
               "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "l"(operand) : "memory");
  *at = d[0] + d[1] + d[2] + d[3];
})",
                                         chip(90));
  EXPECT_EQ(binary.functions.at("spills").registers, 32);
  EXPECT_GT(binary.functions.at("spills").spill_bytes, 0);
  EXPECT_THAT(binary.functions.at("spills").complaint, IsEmpty());
  EXPECT_THAT(binary.functions.at("unfenced").complaint, HasSubstr("C75"));
}

TEST_F(Nvrtc, ServesAnUnknownChipWithPtxAndRefusesAnOldOne) {
  const CudaBinary binary = compile_cuda(kStore, chip(990));
  EXPECT_EQ(binary.image, binary.ptx + '\0');
  EXPECT_GT(binary.functions.at("store").registers, 0);
  EXPECT_EQ(failure_of([] { return compile_cuda(kStore, chip(35)); }).code, Code::Device);
}

TEST_F(Nvrtc, QuotesTheLogOfAFailure) {
  const Diagnostic failure = failure_of([] { return compile_cuda("__global__ void f() { missing(); }", chip(80)); });
  EXPECT_EQ(failure.code, Code::Internal);
  EXPECT_THAT(render(failure), HasSubstr("\"missing\""));
}

TEST_F(Nvrtc, CompilesOnSeveralThreads) {
  const auto compile = [] { return compile_cuda(kStore, chip(80)).functions.at("store").registers; };
  std::array<std::future<int>, 3> others;
  for (std::future<int>& other : others) other = std::async(std::launch::async, compile);
  const int registers = compile();
  for (std::future<int>& other : others) EXPECT_EQ(other.get(), registers);
}

}  // namespace
}  // namespace tw
