#include "runtime/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <chrono>
#include <thread>
#include <vector>

namespace tw {
namespace {

template <typename Body>
void for_each_turn(int64_t turns, Parallelism parallelism, Body body) {
  const TurnRange range = [](void* context, int64_t begin, int64_t end, int slot) noexcept {
    for (int64_t turn = begin; turn < end; ++turn) (*static_cast<Body*>(context))(turn, slot);
  };
  run_in_parallel(turns, parallelism, range, &body);
}

bool runs_each_turn_once(int64_t turns, int threads) {
  std::vector<int> counts(turns);
  std::vector<std::atomic<int>> users(threads);
  std::atomic<bool> shared_a_slot = false;
  for_each_turn(turns, {threads, 2}, [&](int64_t turn, int slot) {
    if (users.at(slot)++ != 0) shared_a_slot = true;
    ++counts[turn];
    --users[slot];
  });
  return !shared_a_slot && std::count(counts.begin(), counts.end(), 1) == turns;
}

/// The slot that ran each turn, when no turn may end before all have begun.
std::vector<int> meet(int threads) {
  std::barrier meeting(threads);
  std::vector<int> slots(threads);
  for_each_turn(threads, {threads, 2}, [&](int64_t turn, int slot) {
    slots[turn] = slot;
    meeting.arrive_and_wait();
  });
  return slots;
}

TEST(ThreadPool, RunsEachTurnOnce) {
  for (const int threads : {1, 2, 3, 9}) {
    for (const int64_t turns : {0, 1, 2, 7, 257, 100'003}) {
      EXPECT_TRUE(runs_each_turn_once(turns, threads)) << turns << " turns, " << threads << " threads";
    }
  }
}

TEST(ThreadPool, CountsTurnsPast32Bits) {
  std::atomic<int64_t> total = 0;
  const TurnRange range = [](void* sum, int64_t begin, int64_t end, int) noexcept {
    *static_cast<std::atomic<int64_t>*>(sum) += end - begin;
  };
  run_in_parallel(INT64_MAX, {3, 2}, range, &total);
  EXPECT_EQ(total, INT64_MAX);
}

TEST(ThreadPool, WakesMoreThreadsThanCoresAndStartsEachOnItsOwnShare) {
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(meet(7), (std::vector{0, 1, 2, 3, 4, 5, 6}));
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
}

TEST(ThreadPool, OthersFinishTheShareOfAThreadThatIsHeldUp) {
  std::atomic<int> finished = 0;
  for_each_turn(40, {2, 2}, [&](int64_t turn, int) {
    while (turn == 0 && finished < 39) std::this_thread::yield();
    ++finished;
  });
  EXPECT_EQ(finished, 40);
}

TEST(ThreadPool, WorkersThatHaveSleptAreNotPinned) {
  cpu_set_t callers;
  ASSERT_EQ(sched_getaffinity(0, sizeof callers, &callers), 0);
  for (int round = 0; round < 5; ++round) {
    std::barrier meeting(2);
    for_each_turn(2, {2, 2}, [&](int64_t, int slot) {
      cpu_set_t own;
      sched_getaffinity(0, sizeof own, &own);
      EXPECT_TRUE(CPU_EQUAL(&own, &callers));
      meeting.arrive_and_wait();
      // Long enough that the caller goes to sleep as well.
      if (slot == 1) std::this_thread::sleep_for(std::chrono::milliseconds(3));
    });
    std::this_thread::sleep_for(std::chrono::milliseconds(3));
  }
}

TEST(ThreadPool, ServesConcurrentCallers) {
  std::vector<std::jthread> callers;
  for (int threads = 2; threads < 6; ++threads) {
    callers.emplace_back([threads] {
      for (int round = 0; round < 500; ++round) ASSERT_TRUE(runs_each_turn_once(round, threads));
    });
  }
}

TEST(ThreadPool, AChildOfForkStartsItsOwnWorkers) {
  meet(3);
  std::atomic<bool> inside = false;
  const std::jthread caller([&](const std::stop_token& stop) {
    for_each_turn(3, {3, 2}, [&](int64_t, int) {
      inside = true;
      while (!stop.stop_requested()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    });
  });
  while (!inside) std::this_thread::yield();
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(meet(3) == std::vector{0, 1, 2} ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace tw
