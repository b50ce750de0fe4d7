#include "builder/tensors.h"

#include <fmt/core.h>

#include <algorithm>

#include "builder/expressions.h"
#include "builder/names.h"
#include "builder/split.h"
#include "lang/hints.h"
#include "lang/source_limits.h"
#include "support/diagnostic.h"
#include "support/phrases.h"

namespace tw::builder {
namespace {

Formulas to_shape(const Formulas& extents) {
  if (extents.size() > lang::kMaxRank) {
    fail(Code::Limit, fmt::format("a shape has {} dimensions; the limit is {}", extents.size(), lang::kMaxRank), {},
         "merge some dimensions into one");
  }
  Formulas shape;
  for (const FormulaRef& extent : extents) shape.push_back(to_extent(extent));
  return shape;
}

void require_in_scope(const Formula& formula, const Formulas& indices) {
  for (const Formula* used : formula.free) {
    if (std::ranges::any_of(indices, [&](const FormulaRef& index) { return index.get() == used; })) continue;
    const std::string name = shown_name(*used);
    if (used->kind == FormulaKind::Axis) {
      fail(Code::Name, fmt::format("the axis '{}' is used, but nothing reduces over it", name), {},
           fmt::format("put what uses it inside a reduction, as in `sum(..., {})`", name));
    }
    fail(Code::Name, fmt::format("the index '{}' is used outside the `compute` that it belongs to", name), {},
         "a tensor's elements depend on its own indices alone: give this one another dimension");
  }
}

/// Makes one of a tensor's formulas ready to print.
void admit(FormulaRef& formula, const Formulas& indices, BuiltTensor& tensor) {
  require_in_scope(*formula, indices);
  formula = split_off_parts(formula, legal_name(tensor.name, "Y") + "_part", tensor.parts);
}

BuiltTensor definition(std::string name, Formulas indices, FormulaRef value) {
  BuiltTensor tensor{.name = std::move(name), .type = settled_type(value), .indices = std::move(indices)};
  for (const FormulaRef& index : tensor.indices) tensor.shape.push_back(index->upper());
  admit(value, tensor.indices, tensor);
  tensor.value = std::move(value);
  return tensor;
}

BuiltTensor copy_definition(std::string name, const TensorRef& tensor) {
  const Formulas indices = indices_over(tensor->shape, {});
  return definition(std::move(name), indices, element(tensor, indices));
}

FormulaRef combined(Combine combine, const FormulaRef& old, const FormulaRef& value) {
  switch (combine) {
    case Combine::Set: return value;
    case Combine::Add: return binary("+", old, value);
    case Combine::Multiply: return binary("*", old, value);
    case Combine::Min: return function_call("min", {old, value});
    case Combine::Max: return function_call("max", {old, value});
  }
  fail(Code::Type, "there is no such way to combine", {}, "use an enumerator of tilewright::Combine");
}

}  // namespace

TensorRef placeholder(std::string name, ScalarType type, const Formulas& shape) {
  return make_tensor({.name = std::move(name), .type = type, .shape = to_shape(shape)});
}

Formulas indices_over(const Formulas& shape, const std::vector<std::string>& names) {
  Formulas indices;
  for (FormulaRef& extent : to_shape(shape)) {
    indices.push_back(tensor_index(indices.size() < names.size() ? names[indices.size()] : "", std::move(extent)));
  }
  return indices;
}

void require_index_count(size_t rank, size_t taken) {
  if (taken == rank) return;
  fail(Code::Shape,
       fmt::format("the shape has {}, but its function takes {}", counted(rank, "dimension"),
                   counted(taken, "parameter")),
       {}, "give the function one parameter for each dimension");
}

TensorRef define(std::string name, Formulas indices, FormulaRef value) {
  return make_tensor(definition(std::move(name), std::move(indices), std::move(value)));
}

TensorRef copy_of(const TensorRef& tensor) {
  return make_tensor(copy_definition(tensor->name.empty() ? "" : tensor->name + "_copy", tensor));
}

TensorRef scatter(std::string name, const TensorRef& base, BuiltTensor::Updates updates) {
  if (updates.subscripts.empty() && !base->shape.empty()) {
    fail(Code::Shape, fmt::format("an update of '{}' has no subscripts", shown_name(*base)), {},
         "give one for each of its dimensions");
  }
  const FormulaRef old = element(base, updates.subscripts);
  require_storable(combined(updates.combine, old, updates.value), base->type);
  BuiltTensor tensor = copy_definition(std::move(name), base);
  for (FormulaRef& subscript : updates.subscripts) admit(subscript, updates.indices, tensor);
  admit(updates.value, updates.indices, tensor);
  tensor.updates = std::move(updates);
  return make_tensor(std::move(tensor));
}

}  // namespace tw::builder
