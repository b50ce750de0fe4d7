#pragma once

#include "api/internals.h"
#include "builder/formula.h"
#include "tilewright/builder.h"

namespace tilewright {

/// The way between the builder's public classes and their nodes.
struct BuilderInternals {
  static Expr wrap(tw::builder::FormulaRef formula) { return Expr(std::move(formula)); }
  static Tensor wrap(tw::builder::TensorRef tensor) { return Tensor(std::move(tensor)); }
  static Exprs wrap(const tw::builder::Formulas& formulas);

  static tw::builder::FormulaRef of(const Expr& expr) {
    return std::static_pointer_cast<const tw::builder::Formula>(expr.node_);
  }
  static tw::builder::TensorRef of(const Tensor& tensor) {
    return std::static_pointer_cast<const tw::builder::BuiltTensor>(tensor.node_);
  }
  template <typename Item>
  static auto of(const std::vector<Item>& items) {
    std::vector<decltype(of(items[0]))> nodes;
    nodes.reserve(items.size());
    for (const Item& item : items) nodes.push_back(of(item));
    return nodes;
  }

  /// What `action` makes, and any error that it throws, in their public forms.
  template <typename Action>
  static auto make(const Action& action) {
    return wrap(tw::with_public_errors(action));
  }

  template <typename Result>
  static Result call(const OfIndices<Result>& function, const tw::builder::Formulas& indices);
};

}  // namespace tilewright
