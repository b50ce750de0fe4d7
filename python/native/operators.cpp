#include "operators.h"

#include "builder/internals.h"
#include "handles.h"
#include "tilewright/ops.h"

// The package's Python half has checked the types of these arguments.
namespace tw::python {
namespace {

namespace ops = tilewright::ops;
using tilewright::BuilderInternals;
using tilewright::Tensor;

template <typename Value, template <typename...> typename Template>
constexpr bool kIsInstance = false;
template <typename... Parts, template <typename...> typename Template>
constexpr bool kIsInstance<Template<Parts...>, Template> = true;

/// A record comes as a tuple of its fields, and an enumerator as its number.
template <typename Value>
Value read(nb::handle object) {
  const auto field = [&]<typename Field>(size_t position, Field& into) { into = read<Field>(object[position]); };
  const auto fields = [&](auto&... all) {
    size_t position = 0;
    (field(position++, all), ...);
  };
  if constexpr (std::same_as<Value, Tensor> || std::same_as<Value, tilewright::Expr>) {
    return BuilderInternals::wrap(
        nb::cast<std::conditional_t<std::same_as<Value, Tensor>, TensorHandle, FormulaHandle>>(object).node);
  } else if constexpr (kIsInstance<Value, std::optional>) {
    return object.is_none() ? Value() : read<typename Value::value_type>(object);
  } else if constexpr (kIsInstance<Value, std::vector>) {
    Value items;
    for (const nb::handle item : object) items.push_back(read<typename Value::value_type>(item));
    return items;
  } else if constexpr (std::same_as<Value, ops::Axes>) {
    return read<std::optional<ops::Integers>>(object);
  } else if constexpr (std::same_as<Value, ops::Window>) {
    Value window;
    fields(window.strides, window.pads_before, window.pads_after, window.dilations);
    return window;
  } else if constexpr (std::same_as<Value, ops::Resampling>) {
    Value how;
    fields(how.mode, how.coordinates, how.rounding, how.cubic_coefficient, how.excludes_outside, how.scales);
    return how;
  } else if constexpr (std::same_as<Value, std::string>) {
    return string_of(object);
  } else if constexpr (std::is_enum_v<Value>) {
    return Value{nb::cast<uint8_t>(object)};
  } else {
    return nb::cast<Value>(object);
  }
}

template <typename... Parameters>
void bind(nb::module_& module, const char* name, Tensor (*function)(Parameters...)) {
  module.def(name, [function](const nb::args& arguments) {
    const auto call = [&]<size_t... Positions>(std::index_sequence<Positions...>) {
      return function(read<std::decay_t<Parameters>>(arguments[Positions])...);
    };
    return TensorHandle{BuilderInternals::of(call(std::index_sequence_for<Parameters...>()))};
  });
}

TensorHandle elementwise(nb::handle operands, nb::handle function, nb::handle name) {
  const auto element = [&](const tilewright::Exprs& values) {
    nb::list handles;
    for (const tilewright::Expr& value : values) handles.append(FormulaHandle{BuilderInternals::of(value)});
    return read<tilewright::Expr>(function(handles));
  };
  return {BuilderInternals::of(ops::elementwise(read<ops::Tensors>(operands), element, string_of(name)))};
}

}  // namespace

void define_operators(nb::module_ module) {
  module.def("elementwise", elementwise);
  bind(module, "relu", ops::relu);
  bind(module, "gelu", ops::gelu);
  bind(module, "quantize", ops::quantize);
  bind(module, "dequantize", ops::dequantize);
  bind(module, "sum", ops::sum);
  bind(module, "prod", ops::prod);
  bind(module, "mean", ops::mean);
  bind(module, "min", ops::min);
  bind(module, "max", ops::max);
  bind(module, "argmin", ops::argmin);
  bind(module, "argmax", ops::argmax);
  bind(module, "cumsum", ops::cumsum);
  bind(module, "cumprod", ops::cumprod);
  bind(module, "matmul", ops::matmul);
  bind(module, "einsum", ops::einsum);
  bind(module, "conv", ops::conv);
  bind(module, "conv_transpose", ops::conv_transpose);
  bind(module, "max_pool", ops::max_pool);
  bind(module, "average_pool", ops::average_pool);
  bind(module, "layer_norm", ops::layer_norm);
  bind(module, "rms_norm", ops::rms_norm);
  bind(module, "group_norm", ops::group_norm);
  bind(module, "batch_norm", ops::batch_norm);
  bind(module, "softmax", ops::softmax);
  bind(module, "log_softmax", ops::log_softmax);
  bind(module, "attention", ops::attention);
  bind(module, "reshape", ops::reshape);
  bind(module, "transpose", ops::transpose);
  bind(module, "broadcast_to", ops::broadcast_to);
  bind(module, "slice", ops::slice);
  bind(module, "concat", ops::concat);
  bind(module, "pad", ops::pad);
  bind(module, "resize", ops::resize);
  bind(module, "gather", ops::gather);
  bind(module, "gather_elements", ops::gather_elements);
  bind(module, "gather_nd", ops::gather_nd);
  bind(module, "scatter_elements", ops::scatter_elements);
  bind(module, "scatter_nd", ops::scatter_nd);
}

}  // namespace tw::python
