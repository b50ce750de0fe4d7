#pragma once

#include <optional>
#include <vector>

#include "gradient/steps.h"

namespace tw::gradient {

/// An accumulation seen from its target: all that it adds to one element.
struct Gather {
  Expr value;                  // in the indices of the target
  std::optional<Step> phases;  // a tensor that `value` reads
  std::vector<Requirement> requirements;
  bool covers_target = false;  // every element gets a term, as far as can be told
};

/// How the sums of a gather are to be written.
struct SumStyle {
  bool is_product = false;  // worth the shape of a contraction
  std::optional<ScalarType> factor_type;
};

/// Solves the subscripts for some of the indices, and sums over the rest. `target` has a level for each dimension.
/// Gives nothing where a subscript is loaded or not affine, or where a gather would do far more work than the loops.
///
/// With `Y[p] = sum[r < 3](X[2 * p + r])`, element `t` of X gets `dY[t // 2 - q]` for each `q < 2` that keeps both
/// `p = t // 2 - q` and `r = 2 * q + t % 2` in range.
std::optional<Gather> invert(const Accumulation& addition, const Nest& target, const SumStyle& style);

/// The same accumulation, with a sum in place of the inner loops that do not move its target.
Accumulation with_inner_sums(Accumulation addition, const SumStyle& style);

}  // namespace tw::gradient
