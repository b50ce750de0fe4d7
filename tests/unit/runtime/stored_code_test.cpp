#include "runtime/stored_code.h"

#include <gtest/gtest.h>

#include "../helpers.h"
#include "support/digest.h"
#include "worker/protocol.h"

namespace tw {
namespace {

TEST(StoredCode, CpuCodeComesBack) {
  CpuCode code;
  from_bytes(to_bytes(CpuCode{std::string("co\0de", 5), {10, 20}}), code);
  EXPECT_EQ(code.object, std::string("co\0de", 5));
  EXPECT_EQ(code.scratch.shared_bytes, 10);
  EXPECT_EQ(code.scratch.thread_bytes, 20);
}

TEST(StoredCode, APlanComesBackWithItsLoopsAndMaps) {
  using enum GpuParameter::Kind;
  const TensorMapShape shape{2, {3, 4, 5}, {6, 7}, {8, 9}, 64, {{-1, -2, 3}}};
  const GpuLaunch launch{"name", int64_t{1} << 40, 384, 1000, {{Value, 1, 2}}, {{{Scratch, 256}, 16, shape}}};
  const std::string bytes =
      to_bytes(GpuCode{"image", {{{}, launch}, {{size_t{0}}, {GpuLoop{-1, 5, {{size_t{1}}}}}}, 4096, true}});
  GpuCode code;
  from_bytes(bytes, code);
  EXPECT_EQ(to_bytes(code), bytes);
  EXPECT_EQ(code.image, "image");
  EXPECT_TRUE(code.plan.can_fail);
  EXPECT_EQ(code.plan.launches.at(1).blocks, launch.blocks);
  EXPECT_EQ(code.plan.launches.at(1).parameters.at(0).bytes, 2);
  EXPECT_EQ(code.plan.launches.at(1).tensor_maps.at(0).shape.windows.at(0).stride, 3);
  EXPECT_EQ(std::get<size_t>(std::get<GpuLoop>(code.plan.steps.at(1).node).body.at(0).node), 1U);
}

TEST(StoredCode, DamagedBytesAreAnErrorOfInput) {
  GpuCode code;
  EXPECT_EQ(failure_of([&] { from_bytes("", code); }).code, Code::Io);
  // After an empty image and no launches, each step is a loop that holds another.
  const std::string one_step("\1\0\0\0\0\0\0\0", 8);
  std::string endless(16, '\0');
  for (int depth = 0; depth < 200'000; ++depth) endless += one_step + std::string(17, '\2');
  EXPECT_EQ(failure_of([&] { from_bytes(endless, code); }).code, Code::Io);
}

TEST(StoredCode, HasTheBytesThatWorkersExpect) {
  static_assert(kWorkerProtocol == 1);
  const GpuLaunch launch{
      "f", 1, 2, 3, {{GpuParameter::Kind::Scratch, 4, 5}}, {{{}, 6, {2, {7}, {8}, {9}, 32, {{1, 2, 3}}}}}};
  EXPECT_EQ(digest(to_bytes(CpuCode{"object", {1, 2}})), 4186308339861323515U);
  EXPECT_EQ(digest(to_bytes(GpuCode{"image", {{launch}, {{GpuLoop{1, 2, {{size_t{0}}}}}}, 3, true}})),
            2063083350936188356U);
}

}  // namespace
}  // namespace tw
