#pragma once

#include <functional>

#include "expr/traverse.h"
#include "lower/ascend/core_builder.h"

namespace tw::ascend {

/// Lowers expressions for the scalar unit, in the piece that is open. It remembers their values, so it must not outlive
/// the block that it was made in, nor a write to what they read.
class ScalarCode {
 public:
  /// Gives the value of a Load, whose subscripts are lowered already.
  using Loader = std::function<Expr(const Expr&)>;

  /// Unless it `stops_at_failure`, a subscript out of range is reported at the end and taken as 0.
  ScalarCode(CoreBuilder& builder, Loader loader, bool stops_at_failure = false)
      : builder_(builder), loader_(std::move(loader)), stops_at_failure_(stops_at_failure) {}

  Expr value(const Expr& expr);

 private:
  Expr compute(const Expr& node);
  Expr check(const Expr& node);
  Expr choose(const Expr& node);
  Expr reduce(const Expr& node);
  Expr find_extreme(const Expr& node);
  void loop(const Expr& reduction, const std::function<void(const Expr& term)>& body);
  void require_floats(const Expr& node) const;
  template <typename Action>
  void scoped(const Action& action);

  CoreBuilder& builder_;
  Loader loader_;
  bool stops_at_failure_;
  ExprMap<Expr> known_;
  std::vector<Expr> learnt_;
};

}  // namespace tw::ascend
