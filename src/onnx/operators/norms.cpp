#include "onnx/operators.h"

namespace tw::onnx {
namespace {

double epsilon_of(const Call& call) { return call.real("epsilon", 1e-5F); }

Results batch_norm(const Call& call) {
  const Tensor x = ops::rank_of(call[0]) == 1 ? ops::reshape(call[0], {call[0].shape()[0], 1}) : call[0];
  if (!call.flag("training_mode")) {
    if (call.wants(1) || call.wants(2))
      fail(Code::Unsupported, "statistics without training_mode, as before opset 14, are not supported");
    return ops::reshape(ops::batch_norm(x, call[1], call[2], call[3], call[4], epsilon_of(call)), call[0].shape());
  }
  Integers axes = ops::axes_from("it", 1, ops::rank_of(x));
  axes.front() = 0;
  const Tensor wide = ops::cast(x, wide_type(x));
  const Tensor mean = ops::mean(wide, axes);
  const Tensor centred = ops::subtract(wide, ops::along_channels("it", mean, x));
  const Tensor variance = ops::mean(ops::multiply(centred, centred), axes);
  const double kept = call.real("momentum", 0.9F);
  const auto running = [&](const Tensor& old, const Tensor& now) {
    return ops::elementwise({old, now},
                            [&](const Exprs& both) { return cast(both[0] * kept + both[1] * (1 - kept), old.type()); });
  };
  return Tensors{ops::reshape(ops::batch_norm(x, call[1], call[2], mean, variance, epsilon_of(call)), call[0].shape()),
                 running(call[3], mean), running(call[4], variance)};
}

Results layer_norm(const Call& call) {
  const int64_t axis = call.integer("axis", -1);
  const Tensor result = ops::layer_norm(call[0], call[1], call.given(2), axis, epsilon_of(call));
  if (!call.wants(1) && !call.wants(2)) return result;
  const ops::Moments moments =
      ops::moments_of(call[0], ops::axes_from("it", axis, ops::rank_of(call[0])), epsilon_of(call));
  const Type type = call.type("stash_type", Type::F32);
  return Tensors{result, ops::cast(moments.mean, type), ops::cast(moments.inverse_deviation, type)};
}

Results instance_norm(const Call& call) {
  const ops::Moments moments =
      ops::moments_of(call[0], ops::axes_from("it", 2, ops::rank_of(call[0])), epsilon_of(call));
  const auto spread = [&](size_t input) { return ops::along_channels("it", call[input], call[0]); };
  return ops::elementwise({call[0], moments.mean, moments.inverse_deviation, spread(1), spread(2)},
                          [&](const Exprs& x) { return cast((x[0] - x[1]) * x[2] * x[3] + x[4], call[0].type()); });
}

Results group_norm(const Call& call) {
  ops::require_rank("it", call[0], 2);
  const int64_t groups = call.integer("num_groups");
  ops::require_at_least("it", "groups", groups, 1);
  // Before opset 21 they have an element for each group.
  const auto by_channel = [&](const Tensor& vector) {
    if (call.opset >= 21) return vector;
    ops::require_shape("it", "a vector", vector, {groups});
    return define("channels", {call[0].shape()[1]},
                  [&](const Exprs& at) { return vector[floor_div(at[0] * groups, call[0].shape()[1])]; });
  };
  return ops::group_norm(call[0], by_channel(call[1]), by_channel(call[2]), groups, epsilon_of(call));
}

Results unit_norm(const Call& call) {
  const bool is_euclidean = call.integer("p", 2) == 2;
  const Tensor x = ops::cast(call[0], wide_type(call[0]));
  const Tensor totals = ops::sum(is_euclidean ? ops::multiply(x, x) : mapped(x, tilewright::abs),
                                 Integers{call.integer("axis", -1)}, true);
  return ops::elementwise({x, is_euclidean ? mapped(totals, tilewright::sqrt) : totals}, [&](const Exprs& both) {
    return cast(where(both[1] == 0, 0, both[0] / both[1]), call[0].type());
  });
}

Results standardize(const Call& call) {
  const ops::Moments moments = ops::moments_of(call[0], call.list("axes").value_or(Integers{0, 2, 3}), 0);
  return ops::elementwise({call[0], moments.mean, moments.inverse_deviation},
                          [&](const Exprs& x) { return cast((x[0] - x[1]) / (1 / x[2] + 1e-9), call[0].type()); });
}

Results local_response_norm(const Call& call) {
  const Tensor x = ops::cast(call[0], wide_type(call[0]));
  ops::require_rank("it", x, 2);
  const int64_t size = call.integer("size");
  ops::require_at_least("it", "a size", size, 1);
  Integers before(x.shape().size());
  Integers after(x.shape().size());
  before[1] = (size - 1) / 2;
  after[1] = size / 2;
  const Tensor squares = ops::pad(ops::multiply(x, x), before, after);
  return define("normalized", x.shape(), [&](const Exprs& at) {
    const Expr k = tilewright::reduce_axis(size);
    const Expr mean = sum(squares[ops::with(at, 1, at[1] + k)], k) / size;
    return cast(x[at] / pow(call.real("bias", 1) + call.real("alpha", 1e-4F) * mean, call.real("beta", 0.75)),
                call[0].type());
  });
}

}  // namespace

Operators norm_operators() {
  return {{"BatchNormalization", "epsilon momentum spatial=1 training_mode", batch_norm, 3},
          {"LayerNormalization", "axis epsilon stash_type=1|16", layer_norm, 3},
          {"RMSNormalization", "axis epsilon stash_type=1|10|16",
           [](const Call& call) {
             return ops::cast(ops::rms_norm(ops::cast(call[0], wide_type(call[0])), call[1], call.integer("axis", -1),
                                            epsilon_of(call)),
                              call[1].type());
           }},
          {"InstanceNormalization", "epsilon", instance_norm},
          {"GroupNormalization", "epsilon num_groups stash_type=1|10|16", group_norm},
          {"LpNormalization", "axis p=1|2", unit_norm},
          {"MeanVarianceNormalization", "axes", standardize},
          {"LRN", "alpha beta bias size", local_response_norm}};
}

}  // namespace tw::onnx
