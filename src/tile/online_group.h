#pragma once

#include <unordered_map>
#include <vector>

#include "tile/tile_ir.h"

namespace tw {

/// How many statements before or after its maximum a group may reach, which keeps the search linear.
constexpr size_t kOnlineReach = 32;

/// A sum whose terms are weighted by the exponential of a score, shifted by something that the scores' maximum gives:
///
///     sum[j](exp(k * score[j] - shift) * scale * value[j])
///
/// For any `top` that is `exp(k * top - shift) * scale * sum[j](exp(k * (score[j] - top)) * value[j])`, so the sum
/// need not wait for `shift` and `scale`. Its expressions are in terms of its own axes.
struct WeightedSum {
  size_t position = 0;
  ExprMap<Expr> axes;  // its own index for each of the maximum's
  Expr term;           // with `OnlineGroup::weight` for the exponential, and without `scale`
  Expr exponent;       // of the exponential, with `OnlineGroup::score` for the score
  Expr scale;
  bool is_guarded = false;  // some of its terms are 0 whatever `scale` is
};

/// A maximum along an axis and the sums that depend on it, which one pass along that axis can compute together.
/// Positions are those of statements in a block.
struct OnlineGroup {
  size_t first = 0;
  size_t last = 0;
  size_t top = 0;              // the maximum, whose value is the score
  std::vector<size_t> scores;  // what it reads that has an element for each of its points, in order
  std::unordered_map<Buffer, size_t> score_dimensions;  // of each score, along which the maximum runs
  std::vector<size_t> weights;  // maps between the maximum and the sums, which the pass makes needless
  std::vector<WeightedSum> sums;
  std::vector<size_t> menders;     // later maps that read the weights just to compute a sum again where it is NaN
  std::vector<size_t> bystanders;  // between `first` and `last`, but in no need of anything there

  Var weight;
  Var score;
  Expr tempered;  // `k * score`
};

/// In order, and apart from each other. Nothing else but its menders reads the scores or the weights of a group.
std::vector<OnlineGroup> find_online_groups(const TileBlock& block);

/// Whether an operation is the maximum of a group, in this block or in one inside it.
bool leads_online_group(const TileBlock& block, const std::string& op_name);

/// The one reduced axis of the maximum, or of a sum.
const Axis& scanned_axis(const TileOp& op);

/// `expr` with the scores and the weights computed where it reads them.
Expr without_group_buffers(const TileBlock& block, const OnlineGroup& group, const Expr& expr);

/// Makes the menders compute the weights that they read.
void detach_menders(TileBlock& block, const OnlineGroup& group);

/// Moves the bystanders in front of each group, so that its operations are neighbours. A table that only a group reads,
/// by row and by position along its axis, is computed where it is read, since it would be as large as the scores.
void gather_online_groups(TileBlock& block);

}  // namespace tw
