#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "schedule/hole_space.h"
#include "tune/tune.h"

namespace tw {

/// Decides what to try next. It gives no choice twice, and none that it has been told of.
class Strategy {
 public:
  Strategy() = default;
  virtual ~Strategy() = default;
  Strategy(const Strategy&) = delete;
  Strategy& operator=(const Strategy&) = delete;
  Strategy(Strategy&&) = delete;
  Strategy& operator=(Strategy&&) = delete;

  /// Nothing once the space is used up.
  virtual std::optional<HoleChoice> next() = 0;
  /// `relative` is its time over the automatic schedule's, or 0 for a failure.
  virtual void learn(const HoleChoice& choice, double /*relative*/) { seen_.insert(choice); }
  /// The same for another shape, as `CostModel::add` takes it.
  virtual void learn_elsewhere(const HoleValues& /*values*/, double /*relative*/, const std::vector<double>& /*shape*/,
                               bool /*has_won*/) {}

 protected:
  std::set<HoleChoice> seen_;
};

std::unique_ptr<Strategy> make_strategy(StrategyKind kind, const HoleSpace& space, uint64_t seed);

}  // namespace tw
