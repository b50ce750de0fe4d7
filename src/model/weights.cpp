#include "model/weights.h"

#include <algorithm>
#include <numeric>

#include "builder/expressions.h"
#include "builder/tensors.h"
#include "schedule/recipes/contraction_plan.h"
#include "support/integer.h"

namespace tw::model {
namespace {

using builder::binary;
using builder::Formulas;
using builder::integer_literal;

/// The last dimension as a number of panels, which goes first, and the columns of each. Zeros fill the last.
TensorRef in_panels(const TensorRef& tensor, int64_t width) {
  const int64_t extent = type_of(*tensor).shape.back();
  Formulas shape = tensor->shape;
  shape.back() = integer_literal(width);
  shape.insert(shape.begin(), integer_literal(ceil_div(extent, width)));
  const Formulas indices = builder::indices_over(shape, {});
  Formulas subscripts(indices.begin() + 1, indices.end());
  subscripts.back() = binary("+", binary("*", indices.front(), shape.back()), indices.back());
  const FormulaRef value = builder::element(tensor, subscripts);
  const FormulaRef is_inside = binary("<", subscripts.back(), integer_literal(extent));
  return builder::define("panels", indices,
                         extent % width == 0 ? value : builder::conditional(is_inside, value, integer_literal(0)));
}

}  // namespace

std::optional<PackedWeights> pack_weights(const BuiltTensor& tensor, const Product& product, const Target& target) {
  const std::optional<size_t> across = across_in(tensor, product);
  if (!across) return std::nullopt;
  const Formula& element = *product.factors[1];
  const TensorRef& weights = element.tensor;
  std::vector<size_t> order(element.operands.size());
  std::iota(order.begin(), order.end(), 0);
  const Formulas& axes = product.sum->operands;
  std::ranges::stable_sort(order, {}, [&](size_t dimension) {
    const auto axis = std::ranges::find(axes, element.operands[dimension]);
    return dimension == across ? std::ssize(axes) : axis == axes.end() ? 0 : axis - axes.begin();
  });
  const auto is_shared = [&](const FormulaRef& subscript) {
    return dimension_of(tensor, *subscript) && holds(product.factors[0]->free, *subscript) &&
           subscript->upper()->integer() != 1;
  };
  const bool has_panels = target.kind == TargetKind::Cpu && weights->type == ScalarType::F32 &&
                          std::ranges::none_of(element.operands, is_shared);
  const int64_t usual = has_panels ? packed_panel_columns(weights->type, target.cpu) : 0;
  const int64_t width = type_of(*weights).shape[*across] >= usual ? usual : 0;
  const auto unpack = [=](const TensorRef& packed) {
    const Formulas indices = builder::indices_over(weights->shape, {});
    Formulas subscripts;
    if (width > 0) subscripts.push_back(binary("//", indices[order.back()], integer_literal(width)));
    for (const size_t dimension : order) subscripts.push_back(indices[dimension]);
    if (width > 0) subscripts.back() = binary("%", subscripts.back(), integer_literal(width));
    return builder::define("weights", indices, builder::element(packed, subscripts));
  };
  const TensorRef ordered = permuted(weights, order);
  return PackedWeights{width > 0 ? in_panels(ordered, width) : ordered, unpack};
}

}  // namespace tw::model
