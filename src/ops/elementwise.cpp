#include <numbers>

#include "ops/shapes.h"

namespace tilewright::ops {
namespace {

Expr parameter_at(std::string_view name, const Tensor& parameter, const Tensor& x, const Exprs& indices, int64_t axis,
                  int64_t block) {
  if (rank_of(parameter) <= 1 && product_of(parameter.shape()).constant() == 1)
    return parameter[Exprs(parameter.shape().size(), 0)];
  const size_t along = axis_in(name, axis, rank_of(x));
  require_at_least(name, "a block", block, 0);
  const Expr extent = x.shape()[along];
  require_shape(name, "a scale and a zero point", parameter,
                block == 0 ? Exprs{extent} : with(x.shape(), along, floor_div(extent + (block - 1), block)));
  return block == 0 ? parameter[indices[along]] : parameter[with(indices, along, floor_div(indices[along], block))];
}

}  // namespace

Tensor elementwise(const Tensors& operands, const std::function<Expr(const Exprs&)>& function,
                   const std::string& name) {
  Exprs shape;
  for (const Tensor& operand : operands) shape = broadcast(name, shape, operand.shape());
  return define(name, shape, [&](const Exprs& indices) {
    Exprs elements;
    elements.reserve(operands.size());
    for (const Tensor& operand : operands) elements.push_back(element_at(operand, indices));
    return function(elements);
  });
}

Tensor add(const Tensor& a, const Tensor& b) {
  return elementwise({a, b}, [](const Exprs& x) { return x[0] + x[1]; }, "add");
}

Tensor subtract(const Tensor& a, const Tensor& b) {
  return elementwise({a, b}, [](const Exprs& x) { return x[0] - x[1]; }, "subtract");
}

Tensor multiply(const Tensor& a, const Tensor& b) {
  return elementwise({a, b}, [](const Exprs& x) { return x[0] * x[1]; }, "multiply");
}

Tensor divide(const Tensor& a, const Tensor& b) {
  return elementwise({a, b}, [](const Exprs& x) { return x[0] / x[1]; }, "divide");
}

Tensor where(const Tensor& condition, const Tensor& if_true, const Tensor& if_false) {
  return elementwise(
      {condition, if_true, if_false}, [](const Exprs& x) { return tilewright::where(x[0], x[1], x[2]); }, "where");
}

Tensor cast(const Tensor& x, Type type) {
  if (x.type() == type) return x;
  return elementwise({x}, [&](const Exprs& values) { return tilewright::cast(values[0], type); }, "cast");
}

Tensor relu(const Tensor& x) {
  return elementwise({x}, [](const Exprs& values) { return maximum(values[0], 0); }, "relu");
}

Tensor gelu(const Tensor& x) {
  return elementwise(
      {x}, [](const Exprs& values) { return 0.5 * values[0] * (1 + erf(values[0] * (std::numbers::sqrt2 / 2))); },
      "gelu");
}

Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point, int64_t axis, int64_t block) {
  if (is_float(zero_point.type()) || zero_point.type() == Type::Bool)
    refuse(tw::Code::Type, "quantize needs a zero point that is an integer, whose type the result takes");
  return define("quantize", x.shape(), [&](const Exprs& indices) {
    const auto at = [&](const Tensor& parameter) {
      return parameter_at("quantize", parameter, x, indices, axis, block);
    };
    const Expr steps = round(tilewright::cast(x[indices], scale.type()) / at(scale));
    // The cast saturates.
    return tilewright::cast(tilewright::cast(steps, Type::F32) + at(zero_point), zero_point.type());
  });
}

Tensor dequantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point, int64_t axis, int64_t block) {
  return define("dequantize", x.shape(), [&](const Exprs& indices) {
    const auto at = [&](const Tensor& parameter) {
      return parameter_at("dequantize", parameter, x, indices, axis, block);
    };
    return (tilewright::cast(x[indices], Type::I32) - tilewright::cast(at(zero_point), Type::I32)) * at(scale);
  });
}

}  // namespace tilewright::ops
