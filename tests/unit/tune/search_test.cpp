#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tune/contest.h"
#include "tune/strategy.h"

namespace tw {
namespace {

HoleSpace powers_of_two(size_t holes) {
  const Hole hole{.values = {"1", "2", "4", "8", "16", "32", "64", "128"}};
  std::vector<Hole> all(holes, hole);
  for (size_t i = 0; i < holes; ++i) all[i].name = std::string(1, static_cast<char>('a' + i));
  return HoleSpace(all);
}

/// Four holes of the five matter, and two of those only together. The least is 1.
double landscape(const HoleChoice& choice) {
  const auto away = [](size_t position, double best) { return std::pow(static_cast<double>(position) - best, 2); };
  return 1 + 0.1 * away(choice[0], 5) + 0.06 * away(choice[1], 2) + 0.2 * away(choice[2] + choice[3], 6);
}

int trials_to_the_best(Strategy& strategy, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution noise(1.0, 0.03);
  for (int trials = 1;; ++trials) {
    const HoleChoice choice = strategy.next().value();
    if (landscape(choice) < 1.05) return trials;
    strategy.learn(choice, landscape(choice) * noise(random));
  }
}

TEST(Strategy, EachGivesEveryChoiceOnce) {
  const HoleSpace space = powers_of_two(2);
  for (const StrategyKind kind : {StrategyKind::Grid, StrategyKind::Random, StrategyKind::Guided}) {
    const std::unique_ptr<Strategy> strategy = make_strategy(kind, space, 1);
    strategy->learn({3, 3}, 2);
    std::set<HoleChoice> given = {{3, 3}};
    while (const std::optional<HoleChoice> choice = strategy->next()) {
      EXPECT_TRUE(given.insert(*choice).second);
      strategy->learn(*choice, (*choice)[0] == 1 ? 0 : 1 + static_cast<double>((*choice)[1]));
    }
    EXPECT_EQ(given.size(), 64U);
  }
}

TEST(Strategy, GuidedLearnsFromItsTrialsAndFromAnotherShape) {
  constexpr int kSeeds = 5;
  const HoleSpace space = powers_of_two(5);
  int alone = 0;
  int taught = 0;
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    alone += trials_to_the_best(*make_strategy(StrategyKind::Guided, space, seed), seed);
    const std::unique_ptr<Strategy> pupil = make_strategy(StrategyKind::Guided, space, seed);
    const std::unique_ptr<Strategy> sampler = make_strategy(StrategyKind::Random, space, seed);
    for (int sample = 0; sample < 60; ++sample) {
      const HoleChoice choice = sampler->next().value();
      pupil->learn_elsewhere(space.values_of(choice), landscape(choice), {1, 0}, false);
    }
    taught += trials_to_the_best(*pupil, seed);
  }
  // Random choice needs 8^4 / 7 trials on average.
  EXPECT_LT(alone / kSeeds, 585 / 6);
  EXPECT_LT(taught, alone);
}

TEST(Contest, NoiseSeldomWinsAndARealGainDoes) {
  std::mt19937_64 random(1);
  std::lognormal_distribution noise(0.0, 0.05);
  const auto wins = [&](double time) {
    int count = 0;
    for (int contest = 0; contest < 400; ++contest) {
      std::vector<double> ours(30);
      std::vector<double> theirs(30);
      std::ranges::generate(ours, [&] { return time * noise(random); });
      std::ranges::generate(theirs, [&] { return noise(random); });
      count += is_clearly_faster(ours, theirs) ? 1 : 0;
    }
    return count;
  };
  EXPECT_LT(wins(1), 20);
  EXPECT_EQ(wins(1.05), 0);
  EXPECT_GT(wins(0.9), 390);
  EXPECT_FALSE(is_clearly_faster({1}, {9}));
}

}  // namespace
}  // namespace tw
