#include <gmock/gmock.h>

#include "../helpers.h"
#include "target/devices.h"
#include "target/occupancy.h"

namespace tw {
namespace {

using testing::HasSubstr;

TEST(Gpus, EachDescribedChipHoldsItsLargestBlock) {
  const std::vector<std::pair<int, int64_t>> kib_by_capability = {{75, 64},   {80, 163}, {86, 99},   {87, 163},
                                                                  {89, 99},   {90, 227}, {100, 227}, {103, 227},
                                                                  {110, 227}, {120, 99}, {121, 99}};
  for (const auto& [capability, kib] : kib_by_capability) {
    const Target target = find_target("cuda:sm_" + std::to_string(capability));
    EXPECT_EQ(target.kind, TargetKind::Cuda);
    EXPECT_EQ(target.gpu.capability, capability);
    EXPECT_EQ(resident_blocks(target.gpu, {1024, 64, kib * 1024}), 1) << capability;
    EXPECT_EQ(resident_blocks(target.gpu, {1024, 64, kib * 1024 + 1}), 0) << capability;
  }
}

TEST(Gpus, BothNamesOfHopperMeanAnH100) {
  for (const char* spelling : {"cuda:sm_90", "cuda:sm_90a", "cuda:sm_90a+sim"}) {
    const Target target = find_target(spelling);
    EXPECT_EQ(target.spelling, spelling);
    EXPECT_EQ(target.gpu.architecture(), "sm_90a");
    EXPECT_EQ(target.gpu.multiprocessors, 132);
    EXPECT_EQ(target.simulated, target.spelling.ends_with("+sim"));
  }
}

TEST(Gpus, WrongNamesAreRefused) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"cuda:sm_70", "too old"},        {"cuda:sm_61+sim", "too old"},
      {"cuda:sm_91", "no target"},      {"cuda:sm_80a", "no target"},
      {"cuda:sm_", "no target"},        {"cuda:", "no target"},
      {"cuda:-1", "no target"},         {"cuda:99999999999", "no target"},
      {"cudas", "no target"},           {"cuda:sm_80+simulator", "no target"},
      {"cuda+sim", "only a described"}, {"cuda:0+sim", "only a described"},
      {"cpu+sim", "only a described"},  {"cuda:sm_80+sim+sim", "only a described"}};
  for (const auto& example : cases) {
    const Diagnostic failure = failure_of([&] { return find_target(example.first); });
    EXPECT_EQ(failure.code, Code::Device) << example.first;
    EXPECT_THAT(failure.message, HasSubstr(example.second));
  }
}

TEST(Gpus, AFileDescribesAChipThatCanBeSimulated) {
  const TemporaryFolder folder;
  Target small = find_target("cuda:sm_86");
  small.gpu.multiprocessors = 2;
  const std::string path = folder.write("cuda.json", to_json(small));
  EXPECT_FALSE(find_target(path).simulated);
  Target read = find_target(path + "+sim");
  EXPECT_TRUE(read.simulated);
  EXPECT_NO_THROW(require_runnable(read));
  read.spelling = small.spelling;
  EXPECT_EQ(to_json(read), to_json(small));
}

TEST(Gpus, AFileCannotDescribeAChipThatHoldsNoBlock) {
  using Change = void (*)(GpuDescription&);
  const std::vector<std::pair<Change, const char*>> cases = {
      {[](GpuDescription& gpu) { gpu.capability = 70; }, "'capability'"},
      {[](GpuDescription& gpu) { gpu.multiprocessors = 0; }, "'multiprocessors'"},
      {[](GpuDescription& gpu) { gpu.max_threads = 1000; }, "multiple of 32"},
      {[](GpuDescription& gpu) { gpu.multiprocessor_threads = 512; }, "'multiprocessor_threads'"},
      {[](GpuDescription& gpu) { gpu.multiprocessor_shared_bytes = gpu.shared_bytes; }, "largest block"}};
  for (const auto& [change, words] : cases) {
    Target target = find_target("cuda:sm_80");
    change(target.gpu);
    EXPECT_THAT(failure_of([&] { return target_from_json(to_json(target), "t.json"); }).message, HasSubstr(words));
  }
}

}  // namespace
}  // namespace tw
