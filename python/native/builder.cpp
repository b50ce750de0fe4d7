#include "builder.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "builder/expressions.h"
#include "builder/source.h"
#include "builder/tensors.h"
#include "handles.h"
#include "support/diagnostic.h"
#include "tilewright/error.h"

// The package's Python half has checked the types of these arguments.
namespace tw::python {
namespace {

using builder::FormulaRef;

using Held = const FormulaHandle&;
using HeldList = const std::vector<FormulaHandle>&;
using Made = FormulaHandle;

template <typename Handle>
auto nodes_in(const std::vector<Handle>& handles) {
  std::vector<decltype(Handle::node)> nodes;
  nodes.reserve(handles.size());
  for (const Handle& handle : handles) nodes.push_back(handle.node);
  return nodes;
}

std::vector<FormulaHandle> handles_of(const builder::Formulas& formulas) {
  std::vector<FormulaHandle> handles;
  handles.reserve(formulas.size());
  for (const FormulaRef& formula : formulas) handles.push_back({formula});
  return handles;
}

ScalarType type_named(std::string_view name) { return parse_scalar_type(name).value(); }

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error&) {
    raise_current_exception();
  } catch (const tilewright::Error&) {
    raise_current_exception();
  }
}

void define_leaves(nb::module_& module) {
  module.def("boolean", [](bool value) { return Made{builder::literal(ScalarType::Bool, {value ? 1 : 0})}; });
  module.def("integer", [](int64_t value) { return Made{builder::integer_literal(value)}; });
  module.def("integer",
             [](uint64_t bits) { return Made{builder::literal(ScalarType::U64, {static_cast<int64_t>(bits)})}; });
  module.def("real", [](double value) { return Made{builder::literal(ScalarType::F64, Scalar::of_real(value))}; });
  module.def(
      "size",
      [](std::string name, std::optional<int64_t> preset) {
        return Made{builder::named_size(std::move(name), preset)};
      },
      nb::arg(), nb::arg().none());
  module.def("axis", [](std::string name, Held lower, Held upper) {
    return Made{builder::reduction_axis(std::move(name), lower.node, upper.node)};
  });
  module.def("indices", [](HeldList shape, const std::vector<std::string>& names) {
    return handles_of(builder::indices_over(nodes_in(shape), names));
  });
}

void define_operations(nb::module_& module) {
  module.def("element", [](const TensorHandle& tensor, HeldList subscripts) {
    return Made{builder::element(tensor.node, nodes_in(subscripts))};
  });
  module.def("unary", [](std::string_view symbol, Held x) { return Made{builder::unary(symbol, x.node)}; });
  module.def("binary",
             [](std::string_view symbol, Held a, Held b) { return Made{builder::binary(symbol, a.node, b.node)}; });
  module.def("call", [](std::string_view name, HeldList arguments) {
    return Made{builder::function_call(name, nodes_in(arguments))};
  });
  module.def("cast", [](std::string_view type, Held x) { return Made{builder::cast_to(type_named(type), x.node)}; });
  module.def("conditional", [](Held condition, Held if_true, Held if_false) {
    return Made{builder::conditional(condition.node, if_true.node, if_false.node)};
  });
  module.def("reduction", [](std::string_view name, Held term, HeldList axes) {
    return Made{builder::reduction(name, term.node, nodes_in(axes))};
  });
  module.def("extreme",
             [](std::string_view name, Held a, Held b) { return Made{builder::extreme(name, a.node, b.node)}; });
}

void define_tensors(nb::module_& module) {
  module.def("placeholder", [](std::string name, std::string_view type, HeldList shape) {
    return TensorHandle{builder::placeholder(std::move(name), type_named(type), nodes_in(shape))};
  });
  module.def("require_index_count", builder::require_index_count);
  module.def("define", [](std::string name, HeldList indices, Held value) {
    return TensorHandle{builder::define(std::move(name), nodes_in(indices), value.node)};
  });
  module.def("scatter", [](std::string name, const TensorHandle& base, HeldList indices, HeldList subscripts,
                           Held value, uint8_t combine) {
    return TensorHandle{builder::scatter(
        std::move(name), base.node, {nodes_in(indices), nodes_in(subscripts), value.node, builder::Combine{combine}})};
  });
  module.def("kernel_source", [](std::string_view name, const std::vector<TensorHandle>& inputs,
                                 const std::vector<TensorHandle>& outputs) {
    return builder::kernel_source(name, nodes_in(inputs), nodes_in(outputs));
  });
}

}  // namespace

void define_builder(nb::module_ module) {
  nb::register_exception_translator(translate);
  nb::class_<FormulaHandle>(module, "Formula")
      .def("type", [](Held self) { return name_of(builder::shown_type(*self.node)); })
      .def("integer", [](Held self) { return self.node->integer(); })
      .def("is_same_extent",
           [](Held self, Held other) {
             return self.node->is_weak && !is_float(self.node->type) &&
                    builder::is_same_extent(*self.node, *other.node);
           })
      .def("text", [](Held self) { return builder::to_text(self.node); });
  nb::class_<TensorHandle>(module, "Tensor")
      .def("type", [](const TensorHandle& self) { return name_of(self.node->type); })
      .def("shape", [](const TensorHandle& self) { return handles_of(self.node->shape); })
      .def("text", [](const TensorHandle& self) { return builder::to_text(self.node); });
  define_leaves(module);
  define_operations(module);
  define_tensors(module);
}

}  // namespace tw::python
