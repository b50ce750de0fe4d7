#pragma once

#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "expr/traverse.h"
#include "lower/lane_ir.h"

namespace tw::c_like {

/// What a function's body does with its names, which must be known before any of it is printed.
struct Usage {
  std::unordered_map<const LaneLet*, int> mentions;  // of each value, as printed
  std::vector<Var> registers;
  /// For each register, the assignment before which it holds nothing and in whose block it stays, if there is one.
  ExprMap<const LaneAssign*> declarations;
  ExprSet inputs;  // variables that the body does not define
  std::unordered_set<Buffer> touched;
  std::unordered_set<Buffer> written;  // or perhaps written, through an address
  bool communicates = false;           // a thread may see what another wrote
  bool can_fail = false;
};

Usage usage_of(const LaneBlock& body);

/// How often each subexpression is printed or named in a statement, leaving out the blocks within it.
ExprMap<int> count_mentions(const LaneStatement& statement);

/// Whether an expression is so slight that it is printed again at each mention rather than named.
bool is_repeatable(const Expr& expr);

}  // namespace tw::c_like
