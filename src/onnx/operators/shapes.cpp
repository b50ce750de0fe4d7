#include <algorithm>
#include <cmath>

#include "api/internals.h"
#include "onnx/operators.h"

namespace tw::onnx {
namespace {

Results constant(const Call& call) {
  require(call.attributes.size() == 1, "it must have one attribute");
  const auto& [name, attribute] = *call.attributes.begin();
  if (attribute.tensor) return call.context.constant(attribute.tensor);
  const bool is_real = name.starts_with("value_float");
  const size_t count = is_real ? attribute.reals.size() : attribute.integers.size();
  require(name.ends_with('s') || count == 1, "its value is missing");
  const Integers shape(name.ends_with('s') ? 1 : 0, static_cast<int64_t>(count));
  if (!is_real) return call.constant(shape, attribute.integers);
  std::vector<Scalar> values(count);
  std::ranges::transform(attribute.reals, values.begin(), Scalar::of_real);
  return call.context.constant(model::make_constant({ScalarType::F32, shape}, values));
}

Results constant_of_shape(const Call& call) {
  const Exprs shape = ops::to_exprs(call.integers_in(0));
  const Attribute* given = call.find("value");
  if (given == nullptr) return filled(shape, 0, Type::F32);
  require(given->tensor && given->tensor->type().count() == 1, "its value must have one element");
  const ScalarType type = given->tensor->type().type;
  return filled(shape, literal(type, given->tensor->elements().front()), public_type(type));
}

Results shape_of(const Call& call) {
  const Integers all = extents(call[0]);
  const int64_t rank = std::ssize(all);
  const auto place = [&](int64_t position) {
    return std::clamp<int64_t>(position < 0 ? position + rank : position, 0, rank);
  };
  const int64_t begin = place(call.integer("start", 0));
  const int64_t end = std::max(begin, place(call.integer("end", rank)));
  return call.constant({end - begin}, {all.begin() + begin, all.begin() + end});
}

int64_t count_of(Integers shape) { return model::TensorType{.shape = std::move(shape)}.count(); }

Results range(const Call& call) {
  const Tensor start = call[0];
  const Expr first = cast(call.scalar(0), wide_type(start));
  const Expr step = cast(call.scalar(2), wide_type(start));
  const Type exact = ops::is_float(start.type()) ? Type::F64 : Type::I64;
  const Expr span = cast(call.scalar(1), exact) - cast(first, exact);
  const Expr count = ops::is_float(start.type()) ? ceil(span / step) : -floor_div(-span, step);
  const int64_t length =
      call.context.elements(filled({}, where(step == 0, -1, maximum(cast(count, Type::I64), 0)), Type::I64))
          .front()
          .integer;
  require(length >= 0, "its step is 0");
  return define("range", {length},
                [&](const Exprs& at) { return cast(first + cast(at[0], wide_type(start)) * step, start.type()); });
}

Results eye_like(const Call& call) {
  ops::require_rank("it", call[0], 2, 2);
  return define("eye", call[0].shape(), [&](const Exprs& at) {
    return cast(at[1] - at[0] == call.integer("k", 0), call.type("dtype", call[0].type()));
  });
}

Results reshape(const Call& call) {
  const Integers old_shape = extents(call[0]);
  Integers shape = call.integers_in(1);
  for (size_t at = 0; at < shape.size() && !call.flag("allowzero"); ++at) {
    if (shape[at] == 0 && at < old_shape.size()) shape[at] = old_shape[at];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    require(std::ranges::min(shape) > 0, "beside a -1, its extents must be above 0");
    *open = count_of(old_shape) / count_of(shape);
  }
  return reshaped(call[0], shape);
}

Results flatten(const Call& call) {
  const Integers shape = extents(call[0]);
  const auto cut = shape.begin() + (call.integer("axis", 1) == std::ssize(shape) ? std::ssize(shape)
                                                                                 : static_cast<int64_t>(call.axis(1)));
  return reshaped(call[0], {count_of({shape.begin(), cut}), count_of({cut, shape.end()})});
}

Results squeeze(const Call& call) {
  const Integers old_shape = extents(call[0]);
  const ops::Axes axes = call.list("axes", 1);
  const std::vector<bool> is_named = ops::axes_in("it", axes, std::ssize(old_shape));
  Integers shape;
  for (size_t at = 0; at < old_shape.size(); ++at) {
    require(!axes || !is_named[at] || old_shape[at] == 1,
            fmt::format("dimension {} has {} elements, not 1", at, old_shape[at]));
    if (!is_named[at] || old_shape[at] != 1) shape.push_back(old_shape[at]);
  }
  return reshaped(call[0], shape);
}

Results unsqueeze(const Call& call) {
  const Integers old_shape = extents(call[0]);
  const Integers axes = call.list("axes", 1).value_or(Integers());
  Integers shape;
  auto next = old_shape.begin();
  for (const bool is_new : ops::axes_in("it", axes, std::ssize(old_shape) + std::ssize(axes)))
    shape.push_back(is_new ? 1 : *next++);
  return reshaped(call[0], shape);
}

Results expand(const Call& call) {
  return ops::broadcast_to(call[0], ops::broadcast("it", call[0].shape(), ops::to_exprs(call.integers_in(1))));
}

Results tile(const Call& call) {
  const Tensor x = call[0];
  const Integers repeats = call.integers_in(1);
  Exprs shape = x.shape();
  require(repeats.size() == shape.size(), "it needs a count for each dimension");
  for (size_t at = 0; at < shape.size(); ++at) {
    ops::require_at_least("it", "counts", repeats[at], 0);
    shape[at] = ops::times(shape[at], repeats[at]);
  }
  return define("tiled", shape, [&](Exprs at) {
    for (size_t dimension = 0; dimension < at.size(); ++dimension) {
      if (repeats[dimension] > 1 && shape[dimension].constant() != 0)
        at[dimension] = at[dimension] % x.shape()[dimension];
    }
    return x[at];
  });
}

Results depth_to_space(const Call& call) {
  ops::require_rank("it", call[0], 4, 4);
  const int64_t block = call.integer("blocksize");
  require(block >= 1 && block <= INT16_MAX, "its blocksize is out of range");
  const Integers shape = extents(call[0]);
  const int64_t channels = shape[1] / (block * block);
  const Tensor spread = call.text("mode") == "CRD"
                            ? ops::transpose(reshaped(call[0], {shape[0], channels, block, block, shape[2], shape[3]}),
                                             Integers{0, 1, 4, 2, 5, 3})
                            : ops::transpose(reshaped(call[0], {shape[0], block, block, channels, shape[2], shape[3]}),
                                             Integers{0, 3, 4, 1, 5, 2});
  return ops::reshape(spread, {shape[0], channels, ops::times(shape[2], block), ops::times(shape[3], block)});
}

Results space_to_depth(const Call& call) {
  ops::require_rank("it", call[0], 4, 4);
  const int64_t block = call.integer("blocksize");
  require(block >= 1 && block <= INT16_MAX, "its blocksize is out of range");
  const Integers shape = extents(call[0]);
  const Tensor blocks = reshaped(call[0], {shape[0], shape[1], shape[2] / block, block, shape[3] / block, block});
  return ops::reshape(ops::transpose(blocks, Integers{0, 3, 5, 1, 2, 4}),
                      {shape[0], ops::times(shape[1], block * block), shape[2] / block, shape[3] / block});
}

}  // namespace

Operators shape_operators() {
  return {{"Constant", "value value_float value_floats value_int value_ints", constant},
          {"ConstantOfShape", "value", constant_of_shape},
          {"Shape", "start end", shape_of},
          {"Size", "", [](const Call& call) { return call.constant({}, {count_of(extents(call[0]))}); }},
          {"Range", "stash_type=1", range},
          {"EyeLike", "dtype:type k", eye_like},
          {"Identity", "", [](const Call& call) { return call[0]; }},
          {"Reshape", "allowzero", reshape},
          {"Flatten", "axis", flatten},
          {"Squeeze", "axes", squeeze},
          {"Unsqueeze", "axes", unsqueeze},
          {"Transpose", "perm", [](const Call& call) { return ops::transpose(call[0], call.list("perm")); }},
          {"Expand", "", expand},
          {"Tile", "", tile},
          {"DepthToSpace", "blocksize mode=DCR|CRD", depth_to_space},
          {"SpaceToDepth", "blocksize", space_to_depth}};
}

}  // namespace tw::onnx
