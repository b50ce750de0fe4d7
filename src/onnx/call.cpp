#include "onnx/call.h"

#include <algorithm>

#include "api/internals.h"

namespace tw::onnx {
namespace {

[[noreturn]] void refuse_attribute(std::string_view name, std::string_view kind) {
  fail(Code::Syntax, fmt::format("the attribute '{}' must be given, as {}", name, kind));
}

}  // namespace

Tensor Call::operator[](size_t input) const {
  if (const std::optional<Tensor> tensor = given(input)) return *tensor;
  fail(Code::Syntax, fmt::format("input {} is missing", input));
}

Tensors Call::all(size_t first) const {
  Tensors tensors;
  for (size_t at = first; at < std::max<size_t>(inputs.size(), 1); ++at) tensors.push_back((*this)[at]);
  return tensors;
}

const Attribute* Call::find(std::string_view name) const {
  const auto found = attributes.find(name);
  return found == attributes.end() ? nullptr : &found->second;
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> usual) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr && usual) return *usual;
  if (attribute == nullptr || attribute->integers.size() != 1) refuse_attribute(name, "an integer");
  return attribute->integers.front();
}

double Call::real(std::string_view name, double usual) const {
  const Attribute* attribute = find(name);
  if (attribute != nullptr && attribute->reals.size() != 1) refuse_attribute(name, "a float");
  return attribute == nullptr ? usual : attribute->reals.front();
}

std::string Call::text(std::string_view name, std::string_view usual) const {
  const Attribute* attribute = find(name);
  return attribute == nullptr ? std::string(usual) : attribute->text;
}

Type Call::type(std::string_view name, std::optional<Type> usual) const {
  if (usual && integer(name, 0) == 0) return *usual;
  if (const std::optional<ScalarType> known = element_type(integer(name))) return public_type(*known);
  refuse_attribute(name, "a type");
}

const Graph& Call::graph(std::string_view name) const {
  const Attribute* attribute = find(name);
  if (attribute == nullptr || !attribute->graph) refuse_attribute(name, "a graph");
  return *attribute->graph;
}

std::optional<Integers> Call::list(std::string_view name, size_t input) const {
  if (const Attribute* attribute = find(name)) {
    if (!attribute->reals.empty() || !attribute->text.empty() || attribute->tensor) refuse_attribute(name, "integers");
    return attribute->integers;
  }
  return has(input) ? std::optional(integers_in(input)) : std::nullopt;
}

Integers Call::integers_in(size_t input) const {
  const Tensor tensor = (*this)[input];
  Integers numbers;
  for (const Scalar value : context.elements(tensor))
    numbers.push_back(cast_scalar(ScalarType::I64, scalar_type(tensor), value).integer);
  return numbers;
}

std::vector<double> Call::reals_in(size_t input) const {
  const Tensor tensor = (*this)[input];
  std::vector<double> numbers;
  for (const Scalar value : context.elements(tensor))
    numbers.push_back(cast_scalar(ScalarType::F64, scalar_type(tensor), value).real());
  return numbers;
}

int64_t Call::integer_in(size_t input) const {
  static_cast<void>(scalar(input));
  return integers_in(input).front();
}

Expr Call::scalar(size_t input) const {
  const Tensor tensor = (*this)[input];
  require(std::ranges::count(extents(tensor), 1) == ops::rank_of(tensor),
          fmt::format("input {} must have one element", input));
  return tensor[Exprs(tensor.shape().size(), 0)];
}

size_t Call::axis(std::optional<int64_t> usual) const {
  return ops::axis_in("it", integer("axis", usual), ops::rank_of((*this)[0]));
}

Tensor Call::constant(Integers shape, const Integers& numbers) const {
  std::vector<Scalar> values(numbers.size());
  std::ranges::transform(numbers, values.begin(), [](int64_t number) { return Scalar{number}; });
  return context.constant(model::make_constant({ScalarType::I64, std::move(shape)}, values));
}

void require(bool holds, std::string_view what) {
  if (!holds) fail(Code::Shape, std::string(what));
}

Integers extents(const Tensor& x) {
  Integers numbers;
  for (const Expr& extent : x.shape()) numbers.push_back(extent.constant().value_or(0));
  return numbers;
}

ScalarType scalar_type(const Tensor& x) { return inner_type(x.type()); }

Type wide_type(const Tensor& x) { return is_half(scalar_type(x)) ? Type::F32 : x.type(); }

Tensor reshaped(const Tensor& x, const Integers& shape) { return ops::reshape(x, ops::to_exprs(shape)); }

Tensor filled(const Exprs& shape, const Expr& value, Type type) {
  return define("filled", shape, [&](const Exprs&) { return cast(value, type); });
}

Tensor mapped(const Tensor& x, const std::function<Expr(const Expr&)>& function) {
  return ops::elementwise({x}, [&](const Exprs& values) { return function(values[0]); });
}

Expr literal(ScalarType type, Scalar value) {
  if (is_float(type)) return value.real();
  if (type == ScalarType::Bool) return value.integer != 0;
  return type == ScalarType::U64 ? Expr(static_cast<uint64_t>(value.integer)) : Expr(value.integer);
}

}  // namespace tw::onnx
