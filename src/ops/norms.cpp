#include "ops/norms.h"

#include <numeric>

namespace tilewright::ops {
namespace {

Tensor widened(const Tensor& x) { return x.type() == Type::F64 ? x : cast(x, Type::F32); }

Tensor inverse_root_of_mean_square(const Tensor& x, const Integers& axes, double epsilon) {
  return elementwise(
      {mean(multiply(x, x), axes, true)}, [&](const Exprs& square) { return rsqrt(square[0] + epsilon); },
      "inverse_deviation");
}

/// `x` less its maximum along an axis.
Tensor lowered(const Tensor& x, int64_t axis) {
  const Tensor reals = as_floats(x);
  return subtract(reals, max(reals, Integers{axis}, true));
}

Tensor exponentials(const Tensor& x) {
  return elementwise({x}, [](const Exprs& values) { return exp(values[0]); }, "exponential");
}

Tensor normalize(const std::string& name, const Tensor& x, const Moments& moments, const Tensor& gain,
                 const std::optional<Tensor>& bias) {
  Tensors operands = {x, moments.mean, moments.inverse_deviation, gain};
  if (bias) operands.push_back(*bias);
  const auto element = [&](const Exprs& values) {
    const Expr scaled = (values[0] - values[1]) * values[2] * values[3];
    return tilewright::cast(bias ? scaled + values[4] : scaled, is_float(x.type()) ? x.type() : Type::F32);
  };
  Tensor result = elementwise(operands, element, name);
  require_shape(name, "a gain and a bias that leave a result", result, x.shape());
  return result;
}

}  // namespace

Moments moments_of(const Tensor& x, const Integers& axes, double epsilon) {
  const Tensor wide = widened(x);
  const Tensor centre = mean(wide, axes, true);
  return {centre, inverse_root_of_mean_square(subtract(wide, centre), axes, epsilon)};
}

Integers axes_from(std::string_view name, int64_t axis, int64_t rank) {
  const auto first = static_cast<int64_t>(axis_in(name, axis, rank));
  Integers axes(static_cast<size_t>(rank - first));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Tensor along_channels(std::string_view name, const Tensor& vector, const Tensor& x) {
  require_rank(name, x, 2);
  require_shape(name, "a vector", vector, {x.shape()[1]});
  return define("channels", with(Exprs(x.shape().size() - 1, 1), 0, x.shape()[1]),
                [&](const Exprs& indices) { return vector[indices[0]]; });
}

Tensor layer_norm(const Tensor& x, const Tensor& gain, const std::optional<Tensor>& bias, int64_t axis,
                  double epsilon) {
  return normalize("layer_norm", x, moments_of(x, axes_from("layer_norm", axis, rank_of(x)), epsilon), gain, bias);
}

Tensor rms_norm(const Tensor& x, const Tensor& gain, int64_t axis, double epsilon) {
  const Tensor scale = inverse_root_of_mean_square(widened(x), axes_from("rms_norm", axis, rank_of(x)), epsilon);
  const auto element = [&](const Exprs& values) {
    return tilewright::cast(values[0] * values[1] * values[2], is_float(x.type()) ? x.type() : Type::F32);
  };
  Tensor result = elementwise({x, scale, gain}, element, "rms_norm");
  require_shape("rms_norm", "a gain that leaves a result", result, x.shape());
  return result;
}

Tensor group_norm(const Tensor& x, const Tensor& gain, const Tensor& bias, int64_t groups, double epsilon) {
  require_rank("group_norm", x, 2);
  require_at_least("group_norm", "groups", groups, 1);
  const Exprs shape = x.shape();
  if (shape[1].constant().value_or(0) % groups != 0)
    refuse(tw::Code::Shape,
           fmt::format("group_norm cannot share {} channels among {} groups", shape[1].text(), groups));
  const Expr share = floor_div(shape[1], groups);
  const Tensor grouped =
      define("grouped", joined({{shape[0], groups, share}, part(shape, 2)}), [&](const Exprs& indices) {
        return x[joined({{indices[0], indices[1] * share + indices[2]}, part(indices, 3)})];
      });
  const Moments moments = moments_of(grouped, axes_from("group_norm", 2, rank_of(grouped)), epsilon);
  const auto by_channel = [&](const Tensor& moment) {
    return define("moment", joined({part(shape, 0, 2), Exprs(shape.size() - 2, 1)}), [&](const Exprs& indices) {
      return moment[joined({{indices[0], floor_div(indices[1], share)}, Exprs(shape.size() - 1, 0)})];
    });
  };
  return normalize("group_norm", x, {by_channel(moments.mean), by_channel(moments.inverse_deviation)},
                   along_channels("group_norm", gain, x), along_channels("group_norm", bias, x));
}

Tensor batch_norm(const Tensor& x, const Tensor& gain, const Tensor& bias, const Tensor& mean, const Tensor& variance,
                  double epsilon) {
  const auto spread = [&](const Tensor& vector) { return along_channels("batch_norm", vector, x); };
  const Tensor scale = elementwise(
      {spread(gain), widened(spread(variance))},
      [&](const Exprs& values) { return values[0] / sqrt(values[1] + epsilon); }, "scale");
  return elementwise(
      {x, spread(mean), scale, spread(bias)},
      [&](const Exprs& values) { return tilewright::cast((values[0] - values[1]) * values[2] + values[3], x.type()); },
      "batch_norm");
}

Tensor softmax(const Tensor& x, int64_t axis) {
  axis_in("softmax", axis, rank_of(x));
  const Tensor weights = exponentials(lowered(x, axis));
  return divide(weights, sum(weights, Integers{axis}, true));
}

Tensor log_softmax(const Tensor& x, int64_t axis) {
  axis_in("log_softmax", axis, rank_of(x));
  const Tensor shifted = lowered(x, axis);
  const Tensor shift = elementwise(
      {sum(exponentials(shifted), Integers{axis}, true)}, [](const Exprs& total) { return log(total[0]); },
      "logarithm");
  return subtract(shifted, shift);
}

Tensor attention_scores(const Tensor& query, const Tensor& key, std::optional<double> scale) {
  require_rank("attention", query, 2);
  require_rank("attention", key, 2);
  Integers order = axes_from("attention", 0, rank_of(key));
  std::swap(order[order.size() - 2], order.back());
  const Expr factor = scale ? Expr(*scale) : 1 / sqrt(query.shape().back());
  return elementwise(
      {matmul(query, transpose(key, order))}, [&](const Exprs& product) { return product[0] * factor; }, "score");
}

Tensor mask_scores(const Tensor& scores, const std::optional<Tensor>& mask, bool causal, int64_t past) {
  if (!mask && !causal) return scores;
  const Exprs shape = mask ? broadcast("attention", scores.shape(), mask->shape()) : scores.shape();
  return define("masked", shape, [&](const Exprs& indices) {
    const Expr hidden = lowest_of(scores.type());
    Expr score = element_at(scores, indices);
    if (mask && mask->type() == Type::Bool) score = tilewright::where(element_at(*mask, indices), score, hidden);
    if (mask && mask->type() != Type::Bool) score = score + tilewright::cast(element_at(*mask, indices), scores.type());
    return causal ? tilewright::where(indices.back() <= plus(indices[indices.size() - 2], past), score, hidden) : score;
  });
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const std::optional<Tensor>& mask,
                 bool causal, std::optional<double> scale) {
  return matmul(softmax(mask_scores(attention_scores(query, key, scale), mask, causal)), value);
}

}  // namespace tilewright::ops
