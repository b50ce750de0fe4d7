#include "runtime/view.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <vector>

namespace tw {
namespace {

struct Layout {
  int64_t offset = 0;
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  int element_bytes = 1;

  [[nodiscard]] View in(std::byte* memory) const { return {memory + offset, shape, strides, element_bytes}; }

  /// The offset of each byte of each element, sorted.
  [[nodiscard]] std::vector<int64_t> bytes() const {
    std::vector<int64_t> offsets(element_bytes);
    std::iota(offsets.begin(), offsets.end(), offset);
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      std::vector<int64_t> repeated;
      for (int64_t index = 0; index < shape[dimension]; ++index) {
        for (const int64_t start : offsets) repeated.push_back(start + index * strides[dimension]);
      }
      offsets = repeated;
    }
    std::sort(offsets.begin(), offsets.end());
    return offsets;
  }
};

Layout random_layout(std::mt19937& random) {
  const auto between = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  Layout layout{.offset = between(500, 540), .element_bytes = 1 << between(0, 2)};
  for (int rank = between(0, 3); rank > 0; --rank) {
    layout.shape.push_back(between(0, 4));
    layout.strides.push_back(between(-40, 40));
  }
  return layout;
}

TEST(View, OverlapAgreesWithListingEveryByte) {
  std::array<std::byte, 1024> memory{};
  std::mt19937 random(1);
  const auto answer = [](bool found) { return found ? Overlap::Yes : Overlap::No; };
  for (int round = 0; round < 30'000; ++round) {
    const Layout a = random_layout(random);
    const Layout b = random_layout(random);
    const std::vector<int64_t> of_a = a.bytes();
    const std::vector<int64_t> of_b = b.bytes();
    ASSERT_EQ(self_overlap(a.in(memory.data())), answer(std::adjacent_find(of_a.begin(), of_a.end()) != of_a.end()))
        << round;
    ASSERT_EQ(overlap(a.in(memory.data()), b.in(memory.data())),
              answer(std::find_first_of(of_a.begin(), of_a.end(), of_b.begin(), of_b.end()) != of_a.end()))
        << round;
  }
}

TEST(View, InterleavedSlicesOfHugeArraysAreDecided) {
  std::array<std::byte, 512> memory{};
  const auto overlap_of = [&](const Layout& a, const Layout& b) {
    return overlap(a.in(memory.data()), b.in(memory.data()));
  };
  constexpr int64_t kRows = 1'000'000'000;
  EXPECT_EQ(overlap_of({0, {kRows}, {8}, 4}, {4, {kRows}, {8}, 4}), Overlap::No);
  EXPECT_EQ(overlap_of({0, {kRows}, {16}, 4}, {4, {kRows}, {24}, 4}), Overlap::No);
  EXPECT_EQ(overlap_of({0, {kRows, 50}, {400, 4}, 4}, {200, {kRows, 50}, {400, 4}, 4}), Overlap::No);
  EXPECT_EQ(overlap_of({0, {kRows, 50}, {800, 4}, 4}, {200, {kRows, 50}, {400, 4}, 4}), Overlap::No);
  EXPECT_EQ(overlap_of({0, {kRows, 50}, {800, 4}, 4}, {200, {kRows, 50}, {1200, 4}, 4}), Overlap::No);
  EXPECT_EQ(overlap_of({0, {kRows, 51}, {400, 4}, 4}, {200, {kRows, 50}, {400, 4}, 4}), Overlap::Yes);
}

TEST(View, CopiesFollowStridesAndByteOrder) {
  std::array<uint8_t, 12> memory = {1, 2, 0, 3, 4, 0, 5, 6, 0, 7, 8, 0};
  const Layout layout{6, {2, 2}, {3, -6}, 2};
  View view = layout.in(reinterpret_cast<std::byte*>(memory.data()));
  EXPECT_FALSE(is_addressable(view));
  view.swapped = true;
  std::array<uint8_t, 8> dense{};
  copy_to_dense(view, reinterpret_cast<std::byte*>(dense.data()));
  EXPECT_EQ(dense, (std::array<uint8_t, 8>{6, 5, 2, 1, 8, 7, 4, 3}));
  view.swapped = false;
  copy_from_dense(reinterpret_cast<std::byte*>(dense.data()), view);
  EXPECT_EQ(memory, (std::array<uint8_t, 12>{2, 1, 0, 4, 3, 0, 6, 5, 0, 8, 7, 0}));
}

}  // namespace
}  // namespace tw
