#include "onnx/operators.h"

namespace tw::onnx {
namespace {

using ops::with;

Tensor swap_heads_and_positions(const Tensor& x) { return ops::transpose(x, Integers{0, 2, 1, 3}); }

/// An input as [batch, heads, positions, features]. One of rank 3 has its heads side by side.
Tensor by_heads(const Call& call, size_t input, std::string_view count) {
  ops::require_rank("it", call[input], 3, 4);
  if (ops::rank_of(call[input]) == 4) return call[input];
  const Integers shape = extents(call[input]);
  const int64_t heads = call.integer(count);
  ops::require_at_least("it", "heads", heads, 1);
  return swap_heads_and_positions(reshaped(call[input], {shape[0], shape[1], heads, shape[2] / heads}));
}

Tensor like_first_input(const Call& call, const Tensor& x) {
  const Exprs shape = x.shape();
  const Tensor typed = ops::cast(x, call[0].type());
  return ops::rank_of(call[0]) == 4
             ? typed
             : ops::reshape(swap_heads_and_positions(typed), {shape[0], shape[2], ops::times(shape[1], shape[3])});
}

/// Each head serves a run of the query's.
Tensor shared(const Tensor& x, int64_t heads) {
  const int64_t own = extents(x)[1];
  if (own == heads) return x;
  require(own > 0 && heads % own == 0, fmt::format("{} heads cannot serve {}", own, heads));
  return define("shared", with(x.shape(), 1, heads),
                [&](const Exprs& at) { return x[with(at, 1, floor_div(at[1], heads / own))]; });
}

std::optional<Tensor> full_mask(const Call& call, int64_t keys) {
  if (!call.has(3)) return std::nullopt;
  const Tensor mask = call[3];
  ops::require_rank("it", mask, 1, 4);
  Integers after(mask.shape().size());
  // An extent of 1 broadcasts.
  after.back() = extents(mask).back() == 1 ? 0 : std::max<int64_t>(keys - extents(mask).back(), 0);
  return ops::pad(mask, Integers(after.size()), after, ops::PadMode::Constant, ops::lowest_of(mask.type()));
}

Results attention(const Call& call) {
  const Tensor query = by_heads(call, 0, "q_num_heads");
  const auto with_past = [&](size_t input, size_t past) {
    const Tensor own = by_heads(call, input, "kv_num_heads");
    return call.has(past) ? ops::concat({call[past], own}, 2) : own;
  };
  const Tensor keys = with_past(1, 4);
  const Tensor values = with_past(2, 5);
  const int64_t heads = extents(query)[1];
  const std::optional<double> scale =
      call.find("scale") == nullptr ? std::nullopt : std::optional(call.real("scale", 1));
  const Tensor scores = ops::attention_scores(ops::cast(query, wide_type(query)), shared(keys, heads), scale);
  const double cap = call.real("softcap", 0);
  const Tensor capped = cap > 0 ? mapped(scores, [&](const Expr& score) { return cap * tanh(score / cap); }) : scores;
  Tensor masked = ops::mask_scores(capped, full_mask(call, extents(keys)[2]), call.flag("is_causal"),
                                   call.has(4) ? extents(call[4])[2] : 0);
  if (call.has(6)) {
    ops::require_shape("it", "lengths", call[6], {query.shape()[0]});
    masked = ops::mask_scores(masked,
                              define("unpadded", {query.shape()[0], 1, 1, keys.shape()[2]},
                                     [&](const Exprs& at) { return at[3] < call[6][at[0]]; }),
                              false);
  }
  const Tensor weights =
      ops::softmax(call.type("softmax_precision", Type::F32) == Type::F64 ? ops::cast(masked, Type::F64) : masked);
  const Tensors stages = {scores, capped, masked, weights};
  return Tensors{like_first_input(call, ops::matmul(ops::cast(weights, scores.type()), shared(values, heads))), keys,
                 values,
                 ops::cast(stages.at(static_cast<size_t>(call.integer("qk_matmul_output_mode", 0))), query.type())};
}

Results rotate(const Call& call) {
  const Tensor x = by_heads(call, 0, "num_heads");
  const int64_t features = extents(x)[3];
  const int64_t given = call.integer("rotary_embedding_dim", 0);
  const int64_t width = given == 0 ? features : given;
  require(width > 0 && width <= features && width % 2 == 0, "it must rotate an even number of features");
  const auto table = [&](size_t input) {
    Tensor angles = call.has(3) ? ops::gather(call[input], call[3]) : call[input];
    ops::require_rank("it", angles, 3, 3);
    return ops::broadcast_to(angles, {x.shape()[0], x.shape()[2], width / 2});
  };
  const Tensor cosines = table(1);
  const Tensor sines = table(2);
  const int64_t distance = call.flag("interleaved") ? 1 : width / 2;
  const Tensor turned = define("turned", with(x.shape(), 3, width), [&](const Exprs& at) {
    const Expr is_first = floor_div(at[3], distance) % 2 == 0;
    const Expr pair = call.flag("interleaved") ? floor_div(at[3], 2) : at[3] % distance;
    const Expr other = x[with(at, 3, call.flag("interleaved") ? 2 * pair + 1 - at[3] % 2 : (at[3] + distance) % width)];
    return cast(cosines(at[0], at[2], pair) * x[at] + sines(at[0], at[2], pair) * where(is_first, -other, other),
                x.type());
  });
  return like_first_input(call, width == features ? turned : ops::concat({turned, ops::slice(x, 3, width, {})}, 3));
}

}  // namespace

Operators attention_operators() {
  return {{"Attention",
           "is_causal kv_num_heads q_num_heads qk_matmul_output_mode=0|1|2|3 scale softcap softmax_precision:type",
           attention, 4},
          {"RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", rotate}};
}

}  // namespace tw::onnx
