#include "onnx/operators.h"

namespace tw::onnx {
namespace {

using Reduction = Tensor (*)(const Tensor&, const ops::Axes&, bool);

Tensor squares(const Tensor& x) { return ops::multiply(x, x); }

Operator reduction(std::string_view name, Reduction reduce) {
  return {name, "axes keepdims noop_with_empty_axes", [reduce](const Call& call) {
            ops::Axes axes = call.list("axes", 1).value_or(Integers());
            if (axes == Integers() && !call.flag("noop_with_empty_axes")) axes.reset();
            return ops::cast(reduce(ops::cast(call[0], wide_type(call[0])), axes, call.flag("keepdims", true)),
                             call[0].type());
          }};
}

/// In `f64` for integers, whose results are cut to whole numbers.
Tensor as_reals(const Tensor& x) { return ops::is_float(x.type()) ? x : ops::cast(x, Type::F64); }

Tensor log_sum_exp(const Tensor& x, const ops::Axes& axes, bool keepdims) {
  const Tensor shift =
      mapped(ops::max(as_reals(x), axes, true), [](const Expr& most) { return where(isinf(most), 0, most); });
  const Tensor totals = ops::sum(mapped(ops::subtract(as_reals(x), shift), tilewright::exp), axes, keepdims);
  return ops::add(mapped(totals, tilewright::log), ops::reshape(shift, totals.shape()));
}

Operator position(std::string_view name, Tensor (*find)(const Tensor&, int64_t, bool)) {
  return {name, "axis keepdims select_last_index", [find](const Call& call) {
            const auto axis = static_cast<int64_t>(call.axis(0));
            if (!call.flag("select_last_index")) return find(call[0], axis, call.flag("keepdims", true));
            return mapped(find(ops::slice(call[0], axis, {}, {}, -1), axis, call.flag("keepdims", true)),
                          [&](const Expr& back) { return call[0].shape()[call.axis(0)] - 1 - back; });
          }};
}

Operator scan(std::string_view name, Tensor (*run)(const Tensor&, int64_t, bool, bool)) {
  return {name, "exclusive reverse", [run](const Call& call) {
            return ops::cast(run(ops::cast(call[0], wide_type(call[0])), call.integer_in(1), call.flag("exclusive"),
                                 call.flag("reverse")),
                             call[0].type());
          }};
}

/// Before opset 13, these work on all the dimensions from the axis on.
Operator along_rows(std::string_view name, Tensor (*function)(const Tensor&, int64_t)) {
  return {name, "axis", [function](const Call& call) {
            const Tensor x = ops::cast(call[0], wide_type(call[0]));
            if (call.opset >= 13) return ops::cast(function(x, call.integer("axis", -1)), call[0].type());
            const size_t axis = call.axis(1);
            const Tensor rows = ops::reshape(
                x, ops::joined({ops::part(x.shape(), 0, axis), {ops::product_of(ops::part(x.shape(), axis))}}));
            return ops::reshape(ops::cast(function(rows, -1), call[0].type()), x.shape());
          }};
}

Tensor hardmax(const Tensor& x, int64_t axis) {
  const Tensor first = ops::argmax(x, axis, true);
  return define("hardmax", x.shape(), [&](const Exprs& at) {
    return at[ops::axis_in("it", axis, ops::rank_of(x))] == ops::element_at(first, at);
  });
}

Tensor negative_log_likelihood(const Call& call, const Tensor& logarithms) {
  const Tensor labels = call[1];
  ops::require_rank("it", logarithms, 2);
  ops::require_shape("it", "labels", labels, ops::joined({{logarithms.shape()[0]}, ops::part(logarithms.shape(), 2)}));
  const auto unless_ignored = [&](const std::function<Expr(const Exprs&)>& value) {
    return define("loss", labels.shape(), [&](const Exprs& at) {
      const Expr weighted = value(at) * (call.has(2) ? call[2][labels[at]] : cast(1, logarithms.type()));
      return call.find("ignore_index") == nullptr
                 ? weighted
                 : where(cast(labels[at], Type::I64) == call.integer("ignore_index"), 0, weighted);
    });
  };
  const Tensor losses = unless_ignored(
      [&](const Exprs& at) { return -logarithms[ops::joined({{at[0], labels[at]}, ops::part(at, 1)})]; });
  const std::string how = call.text("reduction", "mean");
  const Tensor total = how == "none" ? losses : ops::sum(losses);
  return ops::cast(how == "mean" ? ops::divide(total, ops::sum(unless_ignored([](const Exprs&) { return 1; }))) : total,
                   call[0].type());
}

Results cross_entropy(const Call& call) {
  const Tensor logarithms = ops::log_softmax(ops::cast(call[0], wide_type(call[0])), 1);
  return Tensors{negative_log_likelihood(call, logarithms), ops::cast(logarithms, call[0].type())};
}

}  // namespace

Operators reduction_operators() {
  using ops::Axes;
  constexpr const char* kOfLosses = "ignore_index reduction=none|sum|mean";
  return {
      reduction("ReduceSum", ops::sum),
      reduction("ReduceProd", ops::prod),
      reduction("ReduceMin", ops::min),
      reduction("ReduceMax", ops::max),
      reduction("ReduceMean",
                [](const Tensor& x, const Axes& axes, bool keeps) { return ops::mean(as_reals(x), axes, keeps); }),
      reduction("ReduceL1", [](const Tensor& x, const Axes& axes,
                               bool keeps) { return ops::sum(mapped(x, tilewright::abs), axes, keeps); }),
      reduction("ReduceL2",
                [](const Tensor& x, const Axes& axes, bool keeps) {
                  return mapped(ops::sum(squares(as_reals(x)), axes, keeps), tilewright::sqrt);
                }),
      reduction("ReduceSumSquare",
                [](const Tensor& x, const Axes& axes, bool keeps) { return ops::sum(squares(x), axes, keeps); }),
      reduction("ReduceLogSum", [](const Tensor& x, const Axes& axes,
                                   bool keeps) { return mapped(ops::sum(as_reals(x), axes, keeps), tilewright::log); }),
      reduction("ReduceLogSumExp", log_sum_exp),
      position("ArgMin", ops::argmin),
      position("ArgMax", ops::argmax),
      scan("CumSum", ops::cumsum),
      scan("CumProd", ops::cumprod),
      along_rows("Softmax", ops::softmax),
      along_rows("LogSoftmax", ops::log_softmax),
      along_rows("Hardmax", hardmax),
      {"NegativeLogLikelihoodLoss", kOfLosses, [](const Call& call) { return negative_log_likelihood(call, call[0]); }},
      {"SoftmaxCrossEntropyLoss", kOfLosses, cross_entropy, 2}};
}

}  // namespace tw::onnx
