#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "schedule/analysis/touches.h"
#include "schedule/lookup.h"

namespace tw {

/// Two runs of touches of one element, at least one of which writes it. Each has indices of its own.
class TouchPair {
 public:
  TouchPair(const Touch& first, const Touch& second, ExprMap<Expr> renamed)
      : first_(first), second_(second), renamed_(std::move(renamed)) {}

  [[nodiscard]] const Touch& first() const { return first_; }
  [[nodiscard]] const Touch& second() const { return second_; }
  /// An expression as it stands is one of the first run. This gives it for the second.
  [[nodiscard]] Expr at_second(const Expr& expr) const { return substitute(expr, renamed_); }

  // Conditions on the two runs. Keys are compared as the letters of words are.

  [[nodiscard]] Expr rises(const std::vector<Expr>& keys) const;
  [[nodiscard]] Expr falls(const std::vector<Expr>& keys) const;
  [[nodiscard]] Expr agrees(const std::vector<Expr>& keys) const;
  /// The first runs before the second, as the program stands. Only Ordered axes order the points of one operation.
  [[nodiscard]] Expr is_in_order() const;
  /// As `is_in_order`, but false for two terms of an accumulation that may change places.
  [[nodiscard]] Expr needs_order() const;

 private:
  const Touch& first_;
  const Touch& second_;
  ExprMap<Expr> renamed_;
};

constexpr const char* kOrderHint = "keep these loops in their order, or first `skew` the inner one along the outer";

/// The condition under which a step would do harm to a pair.
using Hazard = std::function<Expr(const TouchPair&)>;

/// Words such as "iteration (i=1) writes A[1], which iteration (i=2) reads", if `count` statements from `place` on have
/// such a pair within one turn of the loops around them. The buffers that they allocate are each turn's own.
std::optional<std::string> find_dependence(const Place& place, const Hazard& hazard, size_t count = 1);

/// Refuses with `what` and the dependence, if there is one.
void require_no_dependence(const Place& place, const Hazard& hazard, const std::string& what, const std::string& hint,
                           size_t count = 1);

/// Why the turns of a loop cannot run at once. Simple patterns answer first, and isl only where they fail.
std::optional<std::string> find_carried_dependence(const Place& loop);

/// A way out for a level of this statement whose points cannot run at once.
std::string independence_hint(const TileStatement& statement);

/// What holds wherever a statement runs.
Conditions conditions_at(const Place& place);

/// The indices of the Ordered axes, outermost first.
std::vector<Expr> ordered_indices(const std::vector<Axis>& axes);

}  // namespace tw
