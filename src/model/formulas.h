#pragma once

#include <functional>
#include <unordered_map>
#include <vector>

#include "builder/formula.h"
#include "model/constant.h"

// Questions about the builder's tensors, all of whose extents are numbers here.
namespace tw::model {

using builder::BuiltTensor;
using builder::Formula;
using builder::FormulaRef;
using builder::TensorRef;

template <typename Value>
using TensorMap = std::unordered_map<const BuiltTensor*, Value>;

TensorType type_of(const BuiltTensor& tensor);
TensorRef placeholder_of(const TensorType& type);

/// The elements of other tensors that it reads.
std::vector<const Formula*> reads_of(const BuiltTensor& tensor);
/// The roots and all that they read, oldest first. It does not look behind a tensor that `is_given`.
std::vector<TensorRef> ancestors_of(const std::vector<TensorRef>& roots,
                                    const std::function<bool(const BuiltTensor&)>& is_given);

/// The same tensor, reading the replacements in place of what it did. Call it on a large stack.
TensorRef with_replacements(const BuiltTensor& tensor, const TensorMap<TensorRef>& replacements);

/// Dimension d of the result is dimension `order[d]`.
TensorRef permuted(const TensorRef& tensor, const std::vector<size_t>& order);

}  // namespace tw::model
