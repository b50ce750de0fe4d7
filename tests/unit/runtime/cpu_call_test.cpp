#include "runtime/cpu_call.h"

#include <algorithm>
#include <array>
#include <barrier>
#include <cfenv>

#include "../helpers.h"

namespace tw {
namespace {

template <typename State>
std::optional<IndexFailure> call_with(CpuEntry entry, State& state, ScratchSizes scratch, int threads) {
  const std::array data = {reinterpret_cast<std::byte*>(&state)};
  return call_cpu(entry, data, scratch, {threads, 2});
}

template <typename State>
State& state_of(CpuCall* call) {
  return *reinterpret_cast<State*>(call->data[0]);
}

TEST(CpuCall, ScratchIsAlignedDisjointAndReused) {
  struct Seen {
    std::barrier<> meeting{3};
    std::array<std::byte*, 4> starts{};
  };
  constexpr int64_t kBytes = 50'001;
  const CpuEntry entry = [](CpuCall* outer) {
    state_of<Seen>(outer).starts[3] = outer->scratch;
    const CpuTask task = [](CpuCall* call, const void*, int64_t turn, std::byte* scratch) {
      std::fill_n(scratch, kBytes, std::byte{1});
      state_of<Seen>(call).starts.at(turn) = scratch;
      state_of<Seen>(call).meeting.arrive_and_wait();
    };
    outer->parallel_for(outer, task, nullptr, 3);
  };
  Seen first;
  Seen second;
  EXPECT_FALSE(call_with(entry, first, {kBytes, kBytes}, 3));
  EXPECT_FALSE(call_with(entry, second, {kBytes, kBytes}, 3));
  EXPECT_EQ(first.starts, second.starts);
  std::sort(first.starts.begin(), first.starts.end());
  for (const std::byte* start : first.starts) EXPECT_EQ(reinterpret_cast<uintptr_t>(start) % kScratchAlignment, 0);
  for (size_t next = 1; next < 4; ++next) EXPECT_GE(first.starts.at(next) - first.starts.at(next - 1), kBytes);
}

TEST(CpuCall, TheFirstBadIndexIsKeptAndEndsTheLoop) {
  const CpuEntry entry = [](CpuCall* outer) {
    const CpuTask task = [](CpuCall* call, const void*, int64_t turn, std::byte*) {
      ++state_of<int>(call);
      if (turn == 4) call->report_index(call, 2, -7);
    };
    outer->parallel_for(outer, task, nullptr, 100);
    outer->report_index(outer, 3, 9);
  };
  int turns = 0;
  const std::optional<IndexFailure> failure = call_with(entry, turns, {}, 1);
  ASSERT_TRUE(failure);
  EXPECT_EQ(failure->site, 2);
  EXPECT_EQ(failure->value, -7);
  EXPECT_EQ(turns, 5);
}

TEST(CpuCall, TheCallersFloatModeIsSetAsideAndRestored) {
  const CpuEntry entry = [](CpuCall* call) {
    state_of<volatile float>(call) = state_of<volatile float>(call) + 0x1p-30F;
  };
  float value = 1;
  std::fesetround(FE_UPWARD);
  call_with(entry, value, {}, 1);
  volatile float after = 1;
  after = after + 0x1p-30F;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(value, 1);
  EXPECT_GT(after, 1);
}

TEST(CpuCall, ScratchBeyondTheMachineIsRefused) {
  int unused = 0;
  EXPECT_EQ(failure_of([&] { return call_with([](CpuCall*) {}, unused, {INT64_MAX, INT64_MAX / 2}, 4); }).code,
            Code::Resources);
}

}  // namespace
}  // namespace tw
