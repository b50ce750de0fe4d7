// Threads, barriers and plain memory.
#include <numeric>
#include <set>

#include "harness.h"

namespace tw {
namespace {

using testing::Each;
using testing::ElementsAre;

/// One function, so that one compile serves all these tests. `which` chooses what it does.
constexpr std::string_view kSource = R"cuda(
extern __shared__ __align__(16) int shared[];
extern "C" __global__ void __launch_bounds__(256) run(int which, const int* in, int* out, int n) {
  const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
  alignas(16) int local[8] = {};
  switch (which) {
    case 0: {  // Block sums, with the threads past `n` gone.
      if (i >= n) return;
      int sum = in[i];
      for (int step = 16; step > 0; step /= 2) {
        const int other = __shfl_down_sync(~0u, sum, step);
        if (t % 32 + step < 32 && i + step < n) sum += other;
      }
      if (t % 32 == 0) shared[t / 32] = sum;
      __syncthreads();
      for (int warp = 0; t == 0 && warp < blockDim.x / 32 && i + 32 * warp < n; ++warp) atomicAdd(out, shared[warp]);
      return;
    }
    case 1: out[i] = atomicAdd(out + n, 1); return;
    case 2: out[t] = shared[t]; return;
    case 3:  // A rotation within each warp.
      shared[t] = t;
      if (n) __syncwarp();
      out[t] = shared[t ^ 1];
      return;
    case 4:  // One across warps.
      shared[t] = t;
      n ? __syncthreads() : __syncwarp();
      out[t] = shared[(t + 32) % blockDim.x];
      return;
    case 5:  // All read a word, and all but warp `n` meet before it is overwritten.
      out[t] = shared[0];
      if (t / 32 != n) asm volatile("bar.sync 1, %0;" :: "r"(n < 0 ? 128 : 96));
      if (t == 0) shared[0] = 1;
      return;
    case 6:  // A producer that does not wait.
      if (t < 32) {
        shared[t] = 2 * t;
        asm volatile("bar.arrive 2, 64;");
      } else {
        asm volatile("barrier.sync 2, %0;" :: "r"(n));
        out[t - 32] = shared[t - 32];
      }
      return;
    case 7: out[i % n] = i; return;
    case 8: out[t] = in[t + n]; return;
    case 9: const_cast<int*>(in)[t] = 0; return;
    case 10: shared[t + n] = 0; return;
    case 11: *(int4*)(out + 4 * t) = *(const int4*)(in + n); return;
    case 12: local[n] = t; out[t] = local[t]; return;
    case 13: out[t] = 1000000 / n * 1000000; return;
    case 14:
      if (t < 32) asm volatile("bar.sync 1, 64;"); else asm volatile("bar.sync 2, 64;");
      return;
    case 15:  // Neighbouring bytes, and then the words around them.
      ((char*)shared)[t] = t;
      if (n) __syncthreads();
      out[t] = shared[t / 4];
      return;
    case 16:
      atomicMax(shared, t);
      if (n) __syncthreads();
      out[t] = shared[0];
      return;
    case 17: out[t] = __shfl_sync(n, t, 0); return;
    case 18: out[i] = i == n ? out[72000 - i] : 0; return;
    case 19: *(int4*)(local + n) = *(const int4*)in; out[t] = local[t]; return;
    case 20: memcpy(&local[n], in, 16); out[t] = local[t]; return;
    case 21: { float unset[8]; unset[n] = 0; out[t] = __float_as_int(unset[t]); return; }
  }
}
)cuda";

class Threads : public testing::Test {
 protected:
  Threads() { std::iota(in.begin(), in.end(), 1); }

  static const SimulatedModule& module() {
    static const SimulatedModule kModule(std::string(kSource), chip(80), "");
    return kModule;
  }
  Arguments arguments(int which, int n) {
    Arguments all;
    all.value(which).input("in", in).output("out", out).value(n);
    return all;
  }
  void run(int which, int n, int threads, int blocks = 1, uint64_t seed = 0) {
    arguments(which, n).launch(module(), {"run", blocks, threads, 1024, 1, {}, {}, seed});
  }
  std::string fault(int which, int n, int threads, int blocks = 1, uint64_t seed = 0) {
    return arguments(which, n).fault(module(), {"run", blocks, threads, 1024, 1, {}, {}, seed});
  }

  std::vector<int> in = std::vector<int>(1000);
  std::vector<int> out = std::vector<int>(1000);
};

TEST_F(Threads, ThoseThatReturnEarlyCountAsArrived) {
  for (const int n : {1, 33, 250, 1000}) {
    out[0] = 0;
    run(0, n, 256, 4, n);
    EXPECT_EQ(out[0], n * (n + 1) / 2);
  }
}

TEST_F(Threads, TheSeedChoosesTheOrder) {
  const auto order = [&](uint64_t seed) {
    out.back() = 0;
    run(1, 999, 100, 5, seed);
    return out;
  };
  EXPECT_EQ(order(1), order(1));
  EXPECT_EQ(std::set({order(1), order(2), order(3)}).size(), 3);
  EXPECT_EQ(std::set(out.begin(), out.begin() + 500).size(), 500);
}

TEST_F(Threads, FreshMemoryIsPoisoned) {
  run(21, 7, 7);
  EXPECT_THAT(std::span(out).first(7), Each(testing::Lt(0)));
  run(2, 0, 256);
  EXPECT_THAT(std::span(out).first(256), Each(-1));
}

TEST_F(Threads, LanesAreInStepOnlyAfterSyncwarp) {
  run(3, 1, 64);
  EXPECT_THAT(std::span(out).subspan(30, 4), ElementsAre(31, 30, 33, 32));
  EXPECT_THAT(fault(3, 0, 32), says("in the simulated 'run', thread", "of block 0 is in a race", "__syncwarp",
                                    "line 22: shared[t] = t;", "line 24: out[t] = shared[t ^ 1];"));
}

TEST_F(Threads, SyncwarpDoesNotOrderWarps) {
  run(4, 1, 64);
  EXPECT_THAT(std::span(out).subspan(31, 2), ElementsAre(63, 0));
  EXPECT_THAT(fault(4, 0, 64), says("is in a race", "of shared memory"));
}

TEST_F(Threads, EveryReaderIsRemembered) {
  run(5, -1, 128);
  for (int warp = 1; warp < 4; ++warp)
    EXPECT_THAT(fault(5, warp, 128, 1, warp), says("is in a race", "a write", "a read"));
}

TEST_F(Threads, NamedBarriersCountThreads) {
  run(6, 64, 64);
  EXPECT_EQ(out[31], 62);
  EXPECT_THAT(fault(6, 96, 64), says("uses barrier 2 for", "while others use it for"));
  EXPECT_THAT(fault(6, 33, 64), says("uses barrier 2 for 33 threads", "whole warps"));
}

TEST_F(Threads, GlobalMemoryRacesWithinAndBetweenBlocks) {
  EXPECT_THAT(fault(7, 63, 64), says("a write of 4 bytes at byte 0 of 'out' is not ordered after a write from thread"));
  EXPECT_THAT(fault(7, 127, 64, 2), says("at byte 0 of 'out'", "blocks run in any order"));
}

TEST_F(Threads, RacesAreFoundInLargeOutputs) {
  out.resize(size_t{1200} * 256);
  const std::string first = fault(18, 1000, 256, 1200);
  const std::string second = fault(18, 71000, 256, 1200);
  EXPECT_THAT(first, says("is in a race", "at byte 284000 of 'out'"));
  EXPECT_THAT(second, says("is in a race", "at byte 4000 of 'out'"));
  EXPECT_THAT(first + second, says("after a read from thread", "after a write from another block"));
}

TEST_F(Threads, AccessesOfDifferentWidthsMeet) {
  run(15, 1, 64);
  EXPECT_EQ(out[5], 0x07060504);
  EXPECT_THAT(fault(15, 0, 64), says("is in a race"));
}

TEST_F(Threads, AtomicsRaceOnlyWithPlainAccesses) {
  run(16, 1, 64);
  EXPECT_THAT(std::span(out).first(64), Each(63));
  EXPECT_THAT(fault(16, 0, 64), says("is in a race", "an atomic access"));
}

TEST_F(Threads, StrayAccessesAreFaults) {
  EXPECT_THAT(fault(8, -1, 1), says("thread 0 of block 0 reads 4 bytes at byte -4 of 'in', out of range"));
  EXPECT_THAT(fault(8, 969, 32), says("thread 31 of block 0 reads 4 bytes at byte 4000 of 'in'", "it has 4000 bytes"));
  EXPECT_THAT(fault(9, 0, 1), says("writes 4 bytes at byte 0 of 'in', which is read-only"));
  EXPECT_THAT(fault(10, 256, 1), says("writes 4 bytes at byte 1024 of shared memory, out of range"));
  EXPECT_THAT(fault(12, 8, 1), says("uses a subscript outside its array", "local[n] = t"));
  EXPECT_THAT(fault(20, 8, 1), says("uses a subscript outside its array", "memcpy(&local[n]"));
}

TEST_F(Threads, VectorsMustBeAligned) {
  run(11, 4, 1);
  EXPECT_THAT(std::span(out).first(4), ElementsAre(5, 6, 7, 8));
  EXPECT_THAT(fault(11, 2, 1), says("makes a misaligned access at byte 8 of 'in'"));
  EXPECT_THAT(fault(19, 2, 1), says("makes a misaligned access to a local array"));
}

TEST_F(Threads, UndefinedArithmeticIsAFault) {
  EXPECT_THAT(fault(13, 0, 1), says("divides an integer by zero"));
  EXPECT_THAT(fault(13, 1, 1), says("overflows a signed integer"));
}

TEST_F(Threads, ADeadlockSaysWhoWaitsForWhat) {
  EXPECT_THAT(fault(14, 0, 64),
              says("deadlock: threads 0 to 31 of block 0 wait at barrier 1, which 1 of 2 warps reached; "
                   "threads 32 to 63 of block 0 wait at barrier 2"));
}

TEST_F(Threads, AMaskHoldsItsOwnLane) {
  EXPECT_THAT(fault(17, 0x7FFF, 16), says("thread 15", "with the mask 0x7fff, which lacks its own lane"));
}

TEST_F(Threads, AnInputMayBeWrittenThroughAnOutputThatOverlapsIt) {
  Arguments all;
  all.value(8).input("in", in).output("out", in).value(0).launch(module(), {"run", 1, 64});
  Arguments shifted;
  shifted.value(8).input("in", in).output("out", in).value(1);
  EXPECT_THAT(shifted.fault(module(), {"run", 1, 64}), says("is in a race"));
}

TEST_F(Threads, LaunchesThatTheChipWouldRefuse) {
  const auto refusal = [&](const SimulatedLaunch& launch) { return arguments(2, 0).fault(module(), launch); };
  EXPECT_THAT(refusal({"walk"}), says("would not launch 'walk'", "no such __global__ function"));
  EXPECT_THAT(refusal({"run", 0}), says("1 to 2147483647 blocks, not 0"));
  EXPECT_THAT(refusal({"run", 1, 1025}), says("1 to 1024 threads, not 1025"));
  EXPECT_THAT(refusal({"run", 1, 257}), says("__launch_bounds__ allow 256 threads, not 257"));
  EXPECT_THAT(refusal({"run", 1, 1, 232449}), says("up to 232448 bytes of shared memory, not 232449"));
  EXPECT_THAT(refusal({"run", 2, 1, 0, 2}), says("clusters of 2", "be at most 1"));
  EXPECT_THAT(Arguments().value(1).fault(module(), {"run"}), says("it takes 4 parameters, not 1"));
}

}  // namespace
}  // namespace tw
