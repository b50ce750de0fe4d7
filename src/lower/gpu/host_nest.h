#pragma once

#include <functional>
#include <vector>

#include "lower/gpu/lower_launch.h"

namespace tw {

/// The loops and branches that stand around launches. The host reads no data, so it makes the launches of both sides of
/// a branch and of the most turns that a loop can have, and each launch tests its own premises.
class HostNest {
 public:
  using LowerBlock = std::function<void(const TileBlock&, std::vector<GpuStep>&)>;

  /// Of a loop or a branch. It calls `lower` for each block inside, during which the two lists below hold for that.
  void follow(const TileStatement& statement, std::vector<GpuStep>& steps, const LowerBlock& lower);

  [[nodiscard]] const std::vector<Premise>& premises() const { return premises_; }
  [[nodiscard]] const std::vector<Var>& loop_indices() const { return loop_indices_; }

 private:
  GpuLoop enter(const TileLoop& loop);

  std::vector<Premise> premises_;
  std::vector<Var> loop_indices_;
};

}  // namespace tw
