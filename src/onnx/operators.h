#pragma once

#include "onnx/call.h"

namespace tw::onnx {

constexpr int64_t kOldestOpset = 7;
constexpr int64_t kNewestOpset = 27;

/// One result or several.
struct Results {
  Results(const Tensor& only) : tensors{only} {}
  Results(Tensors all) : tensors(std::move(all)) {}
  Tensors tensors;
};

struct Operator {
  std::string_view name;
  /// All that it supports, between spaces. `mode=a|b` supports only those values, and `to:type` the types that we have.
  std::string attributes;
  std::function<Results(const Call&)> import;
  size_t most_outputs = 1;
};

using Operators = std::vector<Operator>;

/// Null for one that is not supported.
const Operator* find_operator(const Node& node);

/// What a node calls, and with which attributes.
struct Callee {
  Attributes attributes;
  const Function* function = nullptr;  // one of the file's, in place of an operator
};

/// For a node in a function, `callers` take the place of the attributes that refer to them.
Callee resolve_call(const File& file, const Node& node, const Attributes& callers);

Operators elementwise_operators();
Operators shape_operators();
Operators indexing_operators();
Operators reduction_operators();
Operators product_operators();
Operators window_operators();
Operators norm_operators();
Operators attention_operators();
Operators control_operators();

/// For the quantised products and convolutions: an input less its zero point, which may run along `axis`.
Tensor centred(const Call& call, size_t input, size_t zero_point, int64_t axis);
/// `i32` totals times `scale`, at the scale and the zero point of inputs 6 and 7.
Tensor requantized(const Call& call, const Tensor& totals, const Tensor& scale);

}  // namespace tw::onnx
