#pragma once

#include <string>

#include "gradient/steps.h"

namespace tw::gradient {

/// Gives values tensors of their own, as new steps at the end of a list.
class Stager {
 public:
  explicit Stager(Steps& steps) : steps_(steps) {}

  /// An element of a tensor that holds `value`, over just the indices of `nest` that it needs. Where their ranges give
  /// no shape, it is `value` itself.
  Expr store(const std::string& name, const Expr& value, const Nest& nest);

 private:
  Steps& steps_;
  ExprMap<Expr> elements_;
};

/// Splits off each inner reduction, each computed operand that is broadcast, and parts of long expressions. Every
/// step then has a gradient that is no dearer than itself: that of a broadcast is one plain sum.
Steps split_into_stages(const Steps& steps);

/// Whether some element that `expr` reads varies with every index that `expr` does, so that a tensor to hold it would
/// be about as large as one that exists.
bool is_small_to_store(const Expr& expr, const Nest& nest);

}  // namespace tw::gradient
