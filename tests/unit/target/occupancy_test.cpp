#include "target/occupancy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "target/gpu_plan.h"

namespace tw {
namespace {

/// A launch that was tried on an H200, whose multiprocessors are an H100's.
struct Trial {
  std::string row;
  BlockNeeds needs;
  bool opted_in = false;
  int most_threads = 0;  // by the driver, for these registers
  int blocks_by_driver = 0;
  int blocks_counted = 0;
  std::string result;
};

std::vector<Trial> read_trials() {
  std::ifstream file(TILEWRIGHT_TESTS_DIR "/unit/target/launch_limits.csv");
  std::vector<Trial> trials;
  std::string row;
  std::getline(file, row);
  while (std::getline(file, row)) {
    Trial& trial = trials.emplace_back(Trial{.row = row});
    std::ranges::replace(row, ',', ' ');
    int blocks_by_rule = 0;
    std::istringstream(row) >> trial.needs.registers >> trial.needs.threads >> trial.needs.shared_bytes >>
        trial.opted_in >> trial.most_threads >> blocks_by_rule >> trial.blocks_by_driver >> trial.blocks_counted >>
        trial.result;
  }
  return trials;
}

TEST(Occupancy, ReproducesEveryMeasuredLaunch) {
  const std::vector<Trial> trials = read_trials();
  ASSERT_EQ(trials.size(), 63U);
  for (const Trial& trial : trials) {
    GpuDescription gpu = find_target("cuda:sm_90a").gpu;
    if (!trial.opted_in) gpu.shared_bytes = kPlainSharedBytes;
    const int blocks = resident_blocks(gpu, trial.needs);
    EXPECT_EQ(blocks, trial.blocks_by_driver) << trial.row;
    EXPECT_EQ(blocks, trial.blocks_counted) << trial.row;
    EXPECT_EQ(blocks > 0, trial.result == "CUDA_SUCCESS") << trial.row;
  }
}

TEST(Occupancy, TheRegisterBudgetGivesTheDriversMostThreads) {
  const GpuDescription gpu = find_target("cuda:sm_90a").gpu;
  for (const Trial& trial : read_trials()) {
    EXPECT_GE(register_budget(gpu, trial.most_threads), trial.needs.registers) << trial.row;
    if (trial.most_threads == gpu.max_threads) continue;
    EXPECT_LT(register_budget(gpu, trial.most_threads + 1), trial.needs.registers) << trial.row;
  }
}

TEST(Occupancy, TheRegisterBudgetIsTheMostThatLeavesTheBlocksResident) {
  for (const char* spelling : {"cuda:sm_75", "cuda:sm_86", "cuda:sm_90a"}) {
    const GpuDescription gpu = find_target(spelling).gpu;
    for (int threads = 1; threads <= gpu.max_threads; ++threads) {
      for (int blocks = 1; blocks <= resident_blocks(gpu, {.threads = threads}); ++blocks) {
        const int budget = register_budget(gpu, threads, blocks);
        ASSERT_GE(resident_blocks(gpu, {threads, budget}), blocks) << spelling << " " << threads;
        ASSERT_LT(resident_blocks(gpu, {threads, budget + 1}), blocks) << spelling << " " << threads;
      }
    }
  }
}

}  // namespace
}  // namespace tw
