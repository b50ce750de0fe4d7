#pragma once

#include <optional>
#include <unordered_set>

#include "tile/online_group.h"

namespace tw {

struct WeightSource {
  const TileOp& top;
  Expr spelt_score;                        // the value of `top` in terms of what the scores are computed from
  const std::unordered_set<Buffer>& late;  // what depends on the maximum
  const OnlineGroup& group;
};

/// Takes `term`, the value of `sum`, apart; nothing if it is not a weighted sum's.
std::optional<WeightedSum> match_weighted_sum(const WeightSource& source, const TileOp& sum, const Expr& term);

/// An exponent without its shifts.
Expr temper_of(const Expr& exponent, const Var& score);

}  // namespace tw
