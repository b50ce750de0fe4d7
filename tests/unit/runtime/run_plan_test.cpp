#include "runtime/run_plan.h"

#include <gmock/gmock.h>

#include <array>
#include <cstring>

#include "runtime/cuda/tensor_map.h"

namespace tw {
namespace {

using testing::ElementsAre;
using enum GpuParameter::Kind;

/// Keeps each launch's position, and then the first bytes of each parameter. A map starts with its base.
class Recorder final : public GpuLauncher {
 public:
  explicit Recorder(const GpuPlan& plan) : plan_(plan) {}

  void encode(const TensorMapShape& /*shape*/, std::byte* base,
              std::span<std::byte, kTensorMapBytes> encoded) override {
    EXPECT_EQ(reinterpret_cast<uintptr_t>(encoded.data()) % kTensorMapBytes, 0U);
    std::memcpy(encoded.data(), static_cast<void*>(&base), sizeof base);
  }

  void launch(size_t position, std::span<void*> parameters) override {
    std::vector<int64_t>& words = launches.emplace_back(1, static_cast<int64_t>(position));
    for (size_t at = 0; at < parameters.size(); ++at) {
      const auto bytes = static_cast<size_t>(std::min(plan_.launches[position].parameters[at].bytes, 8));
      std::memcpy(&words.emplace_back(), parameters[at], bytes);
    }
  }

  std::vector<std::vector<int64_t>> launches;

 private:
  const GpuPlan& plan_;
};

std::vector<std::vector<int64_t>> record(const GpuPlan& plan, const PlanMemory& memory) {
  Recorder recorder(plan);
  run_plan(plan, memory, recorder);
  return recorder.launches;
}

TEST(RunPlan, PassesEachKindOfParameter) {
  std::array<std::byte, 64> memory{std::byte{1}, std::byte{2}, std::byte{3}};
  const auto start = reinterpret_cast<int64_t>(memory.data());
  const GpuLaunch launch{
      .parameters = {{Argument, 1}, {Value, 0, 2}, {Scratch, 5}, {Failure}, {TensorMap, 1, 128}, {TensorMap, 0, 128}},
      .tensor_maps = {{.base = {Argument, 1}, .byte_offset = 3}, {.base = {Scratch, 4}, .byte_offset = -2}}};
  const std::array arguments = {memory.data(), &memory[10]};
  EXPECT_THAT(record({.launches = {launch}, .steps = {{size_t{0}}}}, {arguments, &memory[20], &memory[40]}),
              ElementsAre(ElementsAre(0, start + 10, 0x0201, start + 25, start + 40, start + 22, start + 13)));
}

TEST(RunPlan, TakesAnyNumberOfParameters) {
  const GpuLaunch launch{.parameters = std::vector<GpuParameter>(3000, {LoopIndex, 0})};
  std::vector<int64_t> expected(3001, 7);
  expected[0] = 0;
  EXPECT_THAT(record({.launches = {launch}, .steps = {{GpuLoop{7, 8, {{size_t{0}}}}}}}, {}), ElementsAre(expected));
}

TEST(RunPlan, FollowsLoopsAndSkipsEmptyGrids) {
  const GpuPlan plan{
      .launches = {{.parameters = {{LoopIndex, 1}, {LoopIndex, 0}}}, {.parameters = {{LoopIndex, 0}}}, {.blocks = 0}},
      .steps = {{GpuLoop{-1, 1, {{GpuLoop{5, 7, {{size_t{0}}}}}, {size_t{2}}, {size_t{1}}}}},
                {GpuLoop{3, 2, {{size_t{1}}}}}}};
  const std::vector<std::vector<int64_t>> expected = {{0, 5, -1}, {0, 6, -1}, {1, -1}, {0, 5, 0}, {0, 6, 0}, {1, 0}};
  EXPECT_EQ(record(plan, {}), expected);
}

TEST(TensorMap, WindowsReachTheDriverInnermostFirst) {
  cuda::Driver driver;
  driver.encode_im2col_map = [](void* encoded, cuda::MapElement element, uint32_t rank, void* /*base*/,
                                const uint64_t* extents, const uint64_t* strides, const int* lower, const int* upper,
                                uint32_t channels, uint32_t pixels, const uint32_t* steps, auto,
                                cuda::MapSwizzle swizzle, auto, auto) {
    EXPECT_EQ(element, cuda::MapElement::U16);
    EXPECT_EQ(swizzle, cuda::MapSwizzle::Bytes128);
    EXPECT_THAT(std::vector(extents, extents + rank), ElementsAre(64, 9, 7, 2));
    EXPECT_THAT(std::vector(strides, strides + rank - 1), ElementsAre(128, 1152, 8064));
    EXPECT_THAT(std::vector(steps, steps + rank), ElementsAre(1, 2, 3, 1));
    EXPECT_THAT((std::array{lower[0], lower[1], upper[0], upper[1]}), ElementsAre(-1, -2, -3, -4));
    EXPECT_THAT((std::array{channels, pixels}), ElementsAre(64, 128));
    *static_cast<bool*>(encoded) = true;
    return cuda::Result::Success;
  };
  bool called = false;
  cuda::encode_tensor_map(driver, {2, {64, 9, 7, 2}, {128, 1152, 8064}, {64, 128}, 128, {{-1, -3, 2}, {-2, -4, 3}}},
                          nullptr, &called);
  EXPECT_TRUE(called);
}

}  // namespace
}  // namespace tw
