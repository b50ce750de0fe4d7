#pragma once

#include <array>
#include <optional>
#include <vector>

#include "lower/ascend/axes.h"
#include "tile/names.h"

namespace tw::ascend {

/// A product as the cube unit takes it: each factor is a plain Load of `f16` or bytes, which is dense along its depth
/// or, for `f16`, along its own axes.
struct Contraction {
  struct Factor {
    Expr access;
    std::vector<Axis> own;  // the rows of the first, and the columns of the second
    bool is_dense_in_depth = true;
  };

  TileOp op;  // for its name, its target and its finish
  std::array<Factor, 2> factors;
  std::vector<Axis> batch;
  std::vector<Axis> taps;  // the reduced axes but for one
  Axis depth;              // whole fractals
  /// What must run first, to copy a factor that is not so to scratch memory, with zeros to pad its depth.
  std::vector<TileOp> packing;
};

/// `op` is from `as_tiled`.
std::optional<Contraction> as_contraction(TileOp op, NameSupply& names);

}  // namespace tw::ascend
