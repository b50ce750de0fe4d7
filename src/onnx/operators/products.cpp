#include "onnx/operators.h"

namespace tw::onnx {
namespace {

Tensor scaled(const Tensor& x, double factor) {
  return factor == 1 ? x : mapped(x, [&](const Expr& value) { return value * factor; });
}

Results gemm(const Call& call) {
  const auto factor = [&](size_t input, std::string_view transposes) {
    ops::require_rank("it", call[input], 2, 2);
    return call.flag(transposes) ? ops::transpose(call[input]) : call[input];
  };
  const Tensor product = scaled(ops::matmul(factor(0, "transA"), factor(1, "transB")), call.real("alpha", 1));
  if (!call.has(2) || call.real("beta", 1) == 0) return ops::cast(product, call[0].type());
  const Tensor total = ops::add(product, scaled(call[2], call.real("beta", 1)));
  ops::require_shape("it", "a bias that leaves a result", total, product.shape());
  return ops::cast(total, call[0].type());
}

/// A vector of scales or zero points of the first factor runs down its rows.
Tensor by_rows(const Tensor& x) {
  return ops::rank_of(x) == 1 && extents(x)[0] > 1 ? ops::reshape(x, {x.shape()[0], 1}) : x;
}

Results quantized_product(const Call& call) {
  return requantized(call, ops::matmul(centred(call, 0, 2, -2), centred(call, 3, 5, -1)),
                     ops::multiply(by_rows(ops::cast(call[1], Type::F32)), call[4]));
}

}  // namespace

Tensor centred(const Call& call, size_t input, size_t zero_point, int64_t axis) {
  const Tensor& x = call[input];
  if (!call.has(zero_point)) return x;
  // Processors multiply 16-bit values the fastest, and those hold every difference of 8-bit ones.
  const Type type = bytes_of(scalar_type(x)) == 1 ? Type::I16 : Type::I32;
  Tensor zero = ops::cast(call[zero_point], type);
  if (ops::rank_of(zero) == 1 && extents(zero)[0] > 1)
    zero = ops::reshape(
        zero, ops::with(Exprs(x.shape().size(), 1), ops::axis_in("it", axis, ops::rank_of(x)), zero.shape()[0]));
  return ops::subtract(ops::cast(x, type), zero);
}

Tensor requantized(const Call& call, const Tensor& totals, const Tensor& scale) {
  const Tensor factor = ops::divide(scale, call[6]);
  return ops::elementwise({totals, factor, call[7]},
                          [&](const Exprs& x) { return cast(round(x[0] * x[1]) + x[2], call[7].type()); });
}

Operators product_operators() {
  return {{"MatMul", "", [](const Call& call) { return ops::cast(ops::matmul(call[0], call[1]), call[0].type()); }},
          {"Gemm", "alpha beta transA transB", gemm},
          {"Einsum", "equation",
           [](const Call& call) { return ops::cast(ops::einsum(call.text("equation"), call.all()), call[0].type()); }},
          {"MatMulInteger", "",
           [](const Call& call) {
             return ops::cast(ops::matmul(centred(call, 0, 2, -2), centred(call, 1, 3, -1)), Type::I32);
           }},
          {"QLinearMatMul", "", quantized_product}};
}

}  // namespace tw::onnx
