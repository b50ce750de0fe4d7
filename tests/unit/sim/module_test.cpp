// Translating, compiling and keeping a source.
#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "../helpers.h"
#include "harness.h"

namespace tw {
namespace {

using testing::Each;

constexpr std::string_view kCounting = R"(#define KERNEL __global__
extern "C" KERNEL void count(int* total) {
  __syncthreads();
  atomicAdd(total, __shfl_xor_sync(~0u, 1, 1));
})";

int count(const SimulatedModule& module, int blocks) {
  std::vector<int> total(1);
  Arguments().output("total", total).launch(module, {"count", blocks, 64});
  return total[0];
}

std::string refusal_of(std::string_view body, int capability = 90) {
  const std::string source =
      fmt::format("extern \"C\" __global__ void f(unsigned r, float f, unsigned long long l) {{\n{}\n}}", body);
  const Diagnostic diagnostic = failure_of([&] { const SimulatedModule module(source, chip(capability), ""); });
  EXPECT_EQ(diagnostic.code, Code::Crash);
  return render(diagnostic);
}

/// Sets `CXX` while it lives.
class ChosenCompiler {
 public:
  explicit ChosenCompiler(const std::string& command) : saved_(std::getenv("CXX") ? std::getenv("CXX") : "") {
    setenv("CXX", command.c_str(), 1);
  }
  ~ChosenCompiler() { setenv("CXX", saved_.c_str(), 1); }
  ChosenCompiler(const ChosenCompiler&) = delete;
  ChosenCompiler& operator=(const ChosenCompiler&) = delete;
  ChosenCompiler(ChosenCompiler&&) = delete;
  ChosenCompiler& operator=(ChosenCompiler&&) = delete;

 private:
  std::string saved_;
};

TEST(Source, UnknownAndMalformedPtxIsRefused) {
  EXPECT_THAT(refusal_of(R"(asm("frobnicate.b32 %0;" : "+r"(r));)"), says("line 2", "'frobnicate.b32' is an unknown"));
  EXPECT_THAT(refusal_of(R"(asm("add.sat.u32 %0, 1, 2;" : "=r"(r));)"), says("has .sat, which is wrong or not"));
  EXPECT_THAT(refusal_of(R"(asm("add.u32 %0, 1;" : "=r"(r));)"), says("lacks operand 3"));
  EXPECT_THAT(refusal_of(R"(asm("not.b32 %0, 1, 2;" : "=r"(r));)"), says("takes 2 operands, not 3"));
  EXPECT_THAT(refusal_of(R"(asm("not.b32 %0, %1;" : "=r"(r) : "l"(l));)"), says("needs 32 bits in operand 2"));
  EXPECT_THAT(refusal_of(R"(asm("not.b32 %1, %0;" : "=r"(r) : "r"(r));)"), says("writes operand 1, which is not an"));
  EXPECT_THAT(refusal_of(R"(asm("not.b32 %0, %1;" : "=r"(r));)"), says("has no operand %1"));
  EXPECT_THAT(refusal_of(R"(asm("not.b32 %0, x;" : "=r"(r));)"), says("'x' is no register"));
  EXPECT_THAT(refusal_of(R"(asm("not.b32 %0, 1" : "=r"(r));)"), says("lacks its semicolon"));
  EXPECT_THAT(refusal_of(R"(asm("{ not.b32 %0, 1;" : "=r"(r));)"), says("lacks a '}'"));
  EXPECT_THAT(refusal_of(R"(asm("not.b32 %0, 1;" : "=m"(r));)"), says("is no output of an asm statement"));
  EXPECT_THAT(refusal_of(R"(asm("cvt.s32.f32 %0, %1;" : "=r"(r) : "f"(f));)"), says("needs .rni"));
  EXPECT_THAT(refusal_of(R"(asm("cp.async.wait_group %0;" :: "r"(r));)"), says("needs a constant"));
  EXPECT_THAT(refusal_of(R"(asm("ld.global.b32 %0, [%0];" : "+r"(r));)"), says("needs 64 bits in operand 2"));
  EXPECT_THAT(refusal_of(R"(asm("ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%0}, [%0];" : "+r"(r));)"),
              says("needs 2 registers in braces"));
  EXPECT_THAT(refusal_of("asm((("), says("a bracket is missing"));
  EXPECT_THAT(refusal_of("__shared__ int tile[4];"), says("only 'extern __shared__'"));
}

TEST(Source, InstructionsThatTheChipLacksAreRefused) {
  EXPECT_THAT(refusal_of(R"(asm("cp.async.commit_group;");)", 75), says("needs sm_80, and the chip is sm_75"));
  EXPECT_THAT(refusal_of(R"(asm("min.NaN.f32 %0, %0, %0;" : "+f"(f));)", 75), says("needs sm_80"));
  EXPECT_THAT(refusal_of(R"(asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32;");)", 75), says("needs sm_80"));
  EXPECT_THAT(refusal_of(R"(asm("fence.proxy.async;");)", 89), says("needs sm_90, and the chip is sm_89"));
  EXPECT_THAT(refusal_of(R"(asm("wgmma.fence.sync.aligned;");)", 100), says("needs sm_90a, and the chip is sm_100"));
}

TEST(Source, TheHostCompilersErrorsKeepTheirLines) {
  EXPECT_THAT(refusal_of("asm(\"trap;\"\n\"trap;\");\nundeclared();"),
              says("cannot compile", "kernel:4:", "undeclared"));
  EXPECT_THAT(refusal_of(R"(asm("not.b32 %0, %0;" : "+r"(l));)"), says("the constraint 'r' has another size"));
  EXPECT_THAT(refusal_of("volatile char large[600000]; large[r] = 0;"),
              says("more than the 524288 bytes of local memory"));
}

TEST(Source, ThousandsOfParametersAndSeveralFunctions) {
  constexpr int kCount = 2000;
  std::string source = std::string(kCounting) + "extern \"C\" __global__ void ends(long long* out";
  std::vector<int64_t> out(1);
  Arguments arguments;
  arguments.output("out", out);
  for (int i = 0; i < kCount; ++i) {
    source += fmt::format(", {} p{}", i % 2 == 0 ? "short" : "double", i);
    i % 2 == 0 ? arguments.value(static_cast<int16_t>(i)) : arguments.value(static_cast<double>(i));
  }
  const SimulatedModule module(source + ") { *out = p1 + p1998 * 10 + p1999 * 100000; }", chip(80), "");
  arguments.launch(module, {"ends"});
  EXPECT_EQ(out[0], 199'919'981);
  EXPECT_EQ(count(module, 2), 128);
}

TEST(Module, NeedsACompiler) {
  const ChosenCompiler compiler("no-such-compiler -O2");
  const Diagnostic diagnostic = failure_of([] { const SimulatedModule module("", chip(80), ""); });
  EXPECT_EQ(diagnostic.code, Code::Device);
  EXPECT_THAT(diagnostic.message, says("needs a C++ compiler", "'no-such-compiler'"));
}

TEST(Module, BlamesACompilerThatFailsWithoutAWord) {
  const ChosenCompiler compiler("false");
  const Diagnostic diagnostic = failure_of([] { const SimulatedModule module("", chip(80), ""); });
  EXPECT_EQ(diagnostic.code, Code::Device);
  EXPECT_THAT(diagnostic.hint, says("set CXX"));
}

TEST(Module, IsCompiledOnceAndAgainWhenItsEntryIsDamaged) {
  const TemporaryFolder folder;
  const std::string script = folder.write("compiler", "#!/bin/sh\necho >> \"$0.calls\"\nexec g++ \"$@\"\n");
  std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  const ChosenCompiler compiler(script);
  const std::string cache = folder.path() + "/cache";
  const auto compiles_so_far = [&] {
    EXPECT_EQ(count(SimulatedModule(std::string(kCounting), chip(80), cache), 1), 64);
    return std::filesystem::file_size(script + ".calls");
  };
  EXPECT_EQ(compiles_so_far(), 1);
  EXPECT_EQ(compiles_so_far(), 1);
  const std::filesystem::path entry = *std::filesystem::directory_iterator(*std::filesystem::directory_iterator(cache));
  std::filesystem::resize_file(entry, std::filesystem::file_size(entry) - 1);
  EXPECT_EQ(compiles_so_far(), 2);
  EXPECT_EQ(compiles_so_far(), 2);
}

TEST(Module, RunsOnManyThreadsAndAfterFork) {
  const SimulatedModule module(std::string(kCounting), chip(80), "");
  std::vector<int> totals(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (int& total : totals) threads.emplace_back([&] { total = count(module, 200); });
  }
  EXPECT_THAT(totals, Each(200 * 64));
  EXPECT_EQ(count(module, 1), 64);
  const pid_t child = fork();
  if (child == 0) _exit(count(module, 1) + count(SimulatedModule(std::string(kCounting), chip(80), ""), 2));
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 192);
}

}  // namespace
}  // namespace tw
