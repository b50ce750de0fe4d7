#pragma once

#include <string>
#include <vector>

#include "builder/formula.h"

namespace tw::builder {

TensorRef placeholder(std::string name, ScalarType type, const Formulas& shape);

/// New indices, one for each extent. There may be fewer names.
Formulas indices_over(const Formulas& shape, const std::vector<std::string>& names);

/// Fails with `shape` unless a function of the indices takes one for each dimension.
void require_index_count(size_t rank, size_t taken);

/// The tensor with `value` at `indices`, which `indices_over` gave.
TensorRef define(std::string name, Formulas indices, FormulaRef value);

TensorRef copy_of(const TensorRef& tensor);

/// A copy of `base`, in which each combination of the indices, in order, updates one element.
TensorRef scatter(std::string name, const TensorRef& base, BuiltTensor::Updates updates);

}  // namespace tw::builder
