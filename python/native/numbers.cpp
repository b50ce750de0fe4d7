#include "numbers.h"

#include <fmt/core.h>

#include <tuple>

#include "expr/scalar.h"
#include "numpy_arrays.h"

namespace tw::python {
namespace {

int kind_of(ScalarType type) { return is_float(type) ? 2 : is_integer(type) ? 1 : 0; }

ScalarType type_for(const KernelSignature& kernel, std::span<const Operand> arguments, size_t position) {
  const ParameterSignature& parameter = kernel.parameters[position];
  if (parameter.type) return *parameter.type;
  const auto authority = [](const Operand& operand) {
    return std::tuple(kind_of(operand.type), numpy_scalar_type(operand.object).has_value(), bytes_of(operand.type));
  };
  const Operand* best = &arguments[position];
  for (size_t other = 0; other < arguments.size(); ++other) {
    if (kernel.parameters[other].type_parameter != parameter.type_parameter) continue;
    if (arguments[other].kind != OperandKind::Number) return arguments[other].type;
    if (other != position && authority(arguments[other]) > authority(*best)) best = &arguments[other];
  }
  return best->type;
}

/// Absent, perhaps with a Python error set, when the number is out of the type's range.
std::optional<Scalar> value_of(const Operand& operand, ScalarType type) {
  PyObject* object = operand.object.ptr();
  if (operand.type == ScalarType::Bool) return cast_scalar(type, ScalarType::Bool, {PyObject_IsTrue(object)});
  Scalar value;
  if (is_float(type)) {
    value = round_real(type, PyFloat_AsDouble(object));
  } else if (type == ScalarType::U64) {
    value.integer = static_cast<int64_t>(PyLong_AsUnsignedLongLong(checked(PyNumber_Index(object)).ptr()));
  } else {
    value.integer = PyLong_AsLongLong(object);
    if (wrap_integer(type, value.integer).integer != value.integer) return std::nullopt;
  }
  return PyErr_Occurred() == nullptr ? std::optional(value) : std::nullopt;
}

void convert(Operand& operand, const ParameterSignature& parameter, ScalarType type, Arena& arena) {
  if (parameter.rank > 0) {
    fail(Code::Shape,
         fmt::format("'{}' is a tensor of rank {}, but its argument is a number", parameter.name, parameter.rank),
         parameter.loc, "pass an array");
  }
  if (parameter.inout) {
    fail(Code::Type, fmt::format("'{}' is inout, and a number cannot be updated in place", parameter.name),
         parameter.loc, "pass an array of rank 0, such as numpy.array(0, dtype)");
  }
  if (kind_of(operand.type) > kind_of(type)) {
    fail(Code::Type,
         fmt::format("'{}' takes {}, but its argument is of type {}", parameter.name, name_of(type),
                     Py_TYPE(operand.object.ptr())->tp_name),
         parameter.loc, is_integer(type) ? "pass an int" : "pass a bool");
  }
  const std::optional<Scalar> value = value_of(operand, type);
  if (!value) {
    PyErr_Clear();
    fail(Code::Type, fmt::format("'{}' takes {}, which cannot hold its argument", parameter.name, name_of(type)),
         parameter.loc, "pass a number in range, or give the parameter a wider type");
  }
  operand.view = {.data = static_cast<std::byte*>(arena.allocate(8, 8)), .element_bytes = bytes_of(type)};
  store_scalar(type, operand.view.data, *value);
  operand.type = type;
}

}  // namespace

bool read_number(Operand& operand) {
  PyObject* object = operand.object.ptr();
  std::optional<ScalarType> type = PyFloat_CheckExact(object) ? ScalarType::F32 : numpy_scalar_type(object);
  if (!type && PyLong_Check(object)) type = PyBool_Check(object) ? ScalarType::Bool : ScalarType::I64;
  if (!type && PyFloat_Check(object)) type = ScalarType::F32;
  if (!type) return false;
  operand.kind = OperandKind::Number;
  operand.type = *type;
  return true;
}

void convert_numbers(const KernelSignature& kernel, std::span<Operand> arguments, Arena& arena) {
  // All the types are settled before a conversion changes any.
  std::pmr::vector<ScalarType> types(arguments.size(), &arena);
  for (size_t position = 0; position < arguments.size(); ++position) {
    if (arguments[position].kind == OperandKind::Number) types[position] = type_for(kernel, arguments, position);
  }
  for (size_t position = 0; position < arguments.size(); ++position) {
    if (arguments[position].kind != OperandKind::Number) continue;
    convert(arguments[position], kernel.parameters[position], types[position], arena);
  }
}

bool is_integer_object(nb::handle object) {
  if (PyLong_Check(object.ptr())) return !PyBool_Check(object.ptr());
  const std::optional<ScalarType> type = numpy_scalar_type(object);
  return type && is_integer(*type);
}

int64_t read_size(std::string_view name, nb::handle value) {
  if (!is_integer_object(value)) {
    fail(Code::Type, fmt::format("the size '{}' must be an int, not {}", name, Py_TYPE(value.ptr())->tp_name), {},
         "only sizes go by name: pass tensors and scalars in order");
  }
  int overflow = 0;
  const int64_t size = PyLong_AsLongLongAndOverflow(value.ptr(), &overflow);
  if (overflow != 0) fail(Code::Limit, fmt::format("the size '{}' does not fit in 64 bits", name));
  return size;
}

}  // namespace tw::python
