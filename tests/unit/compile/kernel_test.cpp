#include "compile/kernel.h"

#include <gmock/gmock.h>

#include <array>
#include <thread>

#include "../helpers.h"

namespace tw {
namespace {

using enum ScalarType;
using testing::HasSubstr;

SourceFile add() { return {"add.tw", "kernel add<T>(A: T[M, N], B: T[N]) -> Y {\n  Y[i, j] = A[i, j] + B[j]\n}"}; }
KernelOptions interpreted() { return {.target = "interp"}; }
Signature by_name(int64_t rows) { return {.types = {{"T", F32}}, .sizes = {{"M", rows}, {"N", 2}}}; }

Signature by_layout(std::vector<int64_t> shape, std::vector<int64_t> strides) {
  return {.arguments = {{F32, ArgumentLayout{std::move(shape), std::move(strides)}}, {}}};
}

TEST(Kernel, ASpecializationOutlivesItsKernel) {
  const auto specialization = Kernel(add(), interpreted()).specialize(by_layout({2, 2}, {1, 2}));
  std::array<float, 4> a = {1, 2, 3, 4};
  std::array<float, 4> b = {10, 20};
  std::array<float, 4> y{};
  specialization->run(
      std::array{reinterpret_cast<std::byte*>(&a), reinterpret_cast<std::byte*>(&b), reinterpret_cast<std::byte*>(&y)});
  EXPECT_EQ(y, (std::array<float, 4>{11, 23, 12, 24}));
}

TEST(Kernel, EquivalentLayoutsShareASpecialization) {
  const Kernel kernel(add(), interpreted());
  const auto dense = kernel.specialize(by_layout({1, 3}, {}));
  EXPECT_EQ(kernel.specialize(by_layout({1, 3}, {3, 1})), dense);
  EXPECT_EQ(kernel.specialize(by_layout({1, 3}, {999, 1})), dense);
  EXPECT_NE(kernel.specialize(by_layout({1, 3}, {3, 2})), dense);
}

TEST(Kernel, ConcurrentFirstCallsShareASpecialization) {
  const Kernel kernel(add(), interpreted());
  std::array<std::shared_ptr<const Specialization>, 6> found;
  {
    std::array<std::jthread, found.size()> threads;
    for (size_t index = 0; index < found.size(); ++index) {
      threads.at(index) = std::jthread([&, index] { found.at(index) = kernel.specialize(by_name(3)); });
    }
  }
  EXPECT_THAT(found, testing::Each(found[0]));
}

TEST(Kernel, KeepsOnlyTheSpecializationsUsedLast) {
  const Kernel kernel(add(), interpreted());
  const std::weak_ptr used = kernel.specialize(by_name(0));
  const std::weak_ptr unused = kernel.specialize(by_name(1));
  for (int64_t rows = 2; rows <= int64_t{kKeptSpecializations}; ++rows) {
    ASSERT_EQ(kernel.specialize(by_name(0)), used.lock());
    ASSERT_TRUE(kernel.specialize(by_name(rows)));
  }
  EXPECT_TRUE(unused.expired());
}

TEST(Kernel, TypeErrorsQuoteTheParameter) {
  const Kernel kernel(add(), interpreted());
  const Diagnostic mixed = failure_of([&] { return kernel.specialize({.arguments = {{F32}, {F64}}}); });
  EXPECT_EQ(mixed.code, Code::Type);
  EXPECT_EQ(mixed.message, "'B' takes T, which is f32 from 'A', but its argument is f64");
  EXPECT_EQ(mixed.file, "add.tw");
  EXPECT_THAT(mixed.quoted_line, HasSubstr("B: T[N]"));
  EXPECT_THAT(failure_of([&] { return kernel.program({}); }).message,
              HasSubstr("nothing gives the type parameter 'T'"));
  EXPECT_EQ(failure_of([&] { return kernel.program({.types = {{"U", F32}}}); }).code, Code::Name);
  EXPECT_EQ(failure_of([&] { return kernel.program({.arguments = {{F32}}}); }).code, Code::Type);
}

TEST(Kernel, ATargetThatCannotRunHereStillHasAProgram) {
  const bool x86 = find_target("cpu").cpu.architecture == Architecture::X86;
  const Kernel kernel(add(), {.target = x86 ? "cpu:aarch64" : "cpu:x86-64"});
  EXPECT_EQ(extents_of(kernel.program(by_name(5))->results.at(0)), (std::vector<int64_t>{5, 2}));
  EXPECT_EQ(failure_of([&] { return kernel.specialize(by_name(5)); }).code, Code::Device);
}

TEST(Kernel, TheInterpreterHasNoCode) {
  const Kernel kernel(add(), interpreted());
  EXPECT_EQ(failure_of([&] { return kernel.emit(by_name(1), Stage::Asm); }).code, Code::Unsupported);
  EXPECT_EQ(failure_of([&] { return kernel.report_fit(by_name(1)); }).code, Code::Unsupported);
}

}  // namespace
}  // namespace tw
