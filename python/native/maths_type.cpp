#include "maths_type.h"

#include <fmt/core.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "gradient/gradient.h"
#include "lang/module.h"
#include "support/large_stack.h"

namespace tw::python {
namespace {

using TypeNames = std::map<std::string, std::string>;
using Shapes = std::vector<std::vector<int64_t>>;
using Positions = std::vector<size_t>;

template <typename Action>
auto raising_errors(const Action& action) {
  try {
    return action();
  } catch (const std::exception&) {
    raise_current_exception();
    throw nb::python_error();
  }
}

/// An extent in postfix order: numbers, the names of sizes, and operators. It is empty if it is more than arithmetic.
using Postfix = std::vector<std::string>;

bool append_postfix(const Expr& extent, Postfix& words) {
  constexpr std::array kArithmetic = {Op::Add, Op::Sub, Op::Mul, Op::FloorDiv, Op::Mod, Op::Min, Op::Max};
  if (extent.type() != ScalarType::I64) return false;
  if (extent.op() == Op::Const || extent.op() == Op::Var) {
    words.push_back(extent.op() == Op::Var ? "$" + extent->name : std::to_string(extent->value.integer));
    return true;
  }
  if (std::ranges::count(kArithmetic, extent.op()) == 0) return false;
  if (!append_postfix(extent[0], words) || !append_postfix(extent[1], words)) return false;
  words.emplace_back(name_of(extent.op()));
  return true;
}

class Maths {
 public:
  Maths(nb::handle text, nb::handle kernel)
      : module_(raising_errors([&, source = SourceFile{"<kernel>", string_of(text)}] {
          return on_large_stack([&] { return share_deep(std::make_unique<Module>(parse_module(source))); });
        })),
        kernel_(raising_errors(
            [&] { return &(kernel.is_none() ? module_->find_kernel() : module_->find_kernel(string_of(kernel))); })) {}

  [[nodiscard]] nb::tuple signature() const {
    nb::list parameters;
    for (const ParameterSignature& each : kernel_->parameters) {
      const std::string type = each.type ? std::string(name_of(*each.type)) : each.type_parameter;
      parameters.append(nb::make_tuple(each.name, type, each.rank, each.inout));
    }
    nb::dict sizes;
    for (const SizeSignature& size : kernel_->sizes) sizes[to_str(size.name)] = nb::cast(size.default_value);
    return nb::make_tuple(kernel_->name, kernel_->type_parameters, parameters, sizes, kernel_->results);
  }

  /// The types and the extents of the parameters, and then of the results.
  [[nodiscard]] nb::tuple describe(const TypeNames& types) const {
    std::vector<std::string> names;
    std::vector<std::vector<Postfix>> shapes;
    with_program(types, [&](const Program& program) {
      for (const std::vector<Buffer>* tensors : {&program.parameters, &program.results}) {
        for (const Buffer& tensor : *tensors) {
          names.emplace_back(name_of(tensor->type));
          std::vector<Postfix>& shape = shapes.emplace_back();
          for (const Expr& extent : tensor->shape) {
            if (!append_postfix(extent, shape.emplace_back())) shape.back().clear();
          }
        }
      }
    });
    return nb::make_tuple(names, shapes);
  }

  /// Makes all the checks that a call with these shapes would.
  [[nodiscard]] Shapes result_shapes(const TypeNames& types, const Shapes& shapes, const SizeValues& sizes) const {
    Shapes results;
    with_program(types, [&](const Program& program) {
      std::vector<std::optional<ArgumentLayout>> layouts;
      for (const std::vector<int64_t>& shape : shapes) layouts.emplace_back(ArgumentLayout{.shape = shape});
      for (const Buffer& result : specialize(program, layouts, sizes).results) results.push_back(extents_of(result));
    });
    return results;
  }

  [[nodiscard]] std::string gradient(const TypeNames& types, const std::optional<std::vector<std::string>>& wanted,
                                     const SizeValues& fixed) const {
    std::string source;
    with_program(types, [&](const Program& program) { source = gradient::gradient_source(program, wanted, fixed); });
    return source;
  }

  [[nodiscard]] nb::tuple passes(const TypeNames& types, const Positions& wanted,
                                 const std::optional<Positions>& seeded, const SizeValues& fixed) const {
    gradient::Passes split;
    with_program(types,
                 [&](const Program& program) { split = gradient::split_passes(program, wanted, seeded, fixed); });
    return nb::make_tuple(split.forward, split.backward, split.kept, split.seeded, split.sizes, split.gradients);
  }

 private:
  void with_program(const TypeNames& names, const std::function<void(const Program&)>& action) const {
    raising_errors([&] {
      TypeArguments types;
      for (const auto& [parameter, name] : names) types[parameter] = parse_scalar_type(name).value();
      const WithoutGil released;
      run_on_large_stack(
          [&] { with_source(module_->source(), [&] { action(elaborate(*module_, *kernel_, types)); }); });
    });
  }

  std::shared_ptr<const Module> module_;
  const KernelSignature* kernel_;
};

}  // namespace

void add_maths_type(nb::module_& module) {
  nb::class_<Maths>(module, "Maths")
      .def(nb::init<nb::handle, nb::handle>(), nb::arg(), nb::arg().none())
      .def("signature", &Maths::signature)
      .def("describe", &Maths::describe)
      .def("result_shapes", &Maths::result_shapes)
      .def("gradient", &Maths::gradient, nb::arg(), nb::arg().none(), nb::arg())
      .def("passes", &Maths::passes, nb::arg(), nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace tw::python
