#pragma once

#include <vector>

#include "expr/traverse.h"

namespace tw {

/// `a and b`, which evaluates `b` only if `a` holds.
Expr and_then(const Expr& a, const Expr& b);

struct GuardedRead {
  Expr read;
  Expr guard;  // holds just where the read is evaluated
};

/// The Reads in `roots`, each after those in its own address. It leaves out those that only an inner reduction
/// evaluates, and those whose guards are too large to evaluate twice.
std::vector<GuardedRead> find_guarded_reads(const std::vector<Expr>& roots);

/// How a condition varies over the lanes of a vector.
enum class LaneVariation : uint8_t {
  None,
  Convex,  // if it holds in the first lane and in the last, it holds in all
  Any,
};

/// `lane` runs from 0 to `lanes`.
LaneVariation variation_of(const Expr& condition, const Var& lane, int64_t lanes);

}  // namespace tw
