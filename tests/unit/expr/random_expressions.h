#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "expr/expr.h"
#include "expr/traverse.h"

namespace tw {

/// The value of each variable.
using Point = ExprMap<int64_t>;

/// Draws index expressions over three variables, and points within those variables' ranges.
class RandomExpressions {
 public:
  explicit RandomExpressions(uint64_t seed);

  [[nodiscard]] const std::vector<Var>& variables() const { return variables_; }
  Expr index(int depth);
  Expr condition(int depth);
  /// Favours the ends of the ranges.
  Point point();

 private:
  int64_t between(int64_t lowest, int64_t highest);
  int64_t number();
  int64_t divisor();
  Expr digits(const Expr& whole);
  Expr narrow(int depth);

  std::mt19937_64 engine_;
  bool has_huge_numbers_;
  std::vector<Var> variables_;
};

/// The value at `point` of every subexpression of `root`.
ExprMap<int64_t> evaluate_parts(const Expr& root, const Point& point);
inline int64_t evaluate(const Expr& root, const Point& point) { return evaluate_parts(root, point).at(root); }

}  // namespace tw
