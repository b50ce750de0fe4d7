#include "runtime/memory.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <vector>

#include "../helpers.h"

namespace tw {
namespace {

TEST(Memory, BlocksAreAlignedAndWritable) {
  for (const int64_t bytes : {0, 1, 1000, 40'000, (2 << 20) - 1, 2 << 20, (3 << 20) + 1}) {
    const Block block(bytes, "a test");
    EXPECT_EQ(reinterpret_cast<uintptr_t>(block.data()) % 64, 0);
    std::fill_n(block.data(), bytes, std::byte{1});
  }
}

TEST(Memory, ALargeFreedBlockServesTheNextOfItsSize) {
  constexpr int64_t kBytes = 64 << 20;
  Block(kBytes, "a test").data()[kBytes - 1] = std::byte{42};
  const Block smaller(kBytes / 2, "a test");
  const Block again(kBytes, "a test");
  EXPECT_EQ(again.data()[kBytes - 1], std::byte{42});
}

TEST(Memory, ThePoolIsBounded) {
  std::vector<Block> blocks(20);
  for (Block& block : blocks) block = Block(30 << 20, "a test");
  blocks.clear();
  EXPECT_EQ(pooled_bytes(), 240 << 20);
  blocks.resize(40);
  for (Block& block : blocks) block = Block(100'000, "a test");
  blocks.clear();
  EXPECT_EQ(pooled_bytes(), 16 * 100'000);
}

TEST(Memory, TooMuchIsRefusedWithTheNumbers) {
  const Diagnostic failure = failure_of([] { return Block(int64_t{3} << 50, "the result"); });
  EXPECT_EQ(failure.code, Code::Resources);
  EXPECT_THAT(failure.message, testing::MatchesRegex("needs 3 PiB of memory for the result; .*iB is available"));
  EXPECT_EQ(failure_of([] { require_memory(INT64_MAX, "the result"); }).code, Code::Resources);
}

}  // namespace
}  // namespace tw
