#include "numbers.h"

#include <fmt/core.h>

#include <tuple>

#include "compile/call_checks.h"
#include "expr/scalar.h"
#include "numpy_arrays.h"

namespace tw::python {
namespace {

ScalarType type_for(const KernelSignature& kernel, std::span<const Operand> arguments, size_t position) {
  const auto is_number = [](const Operand& operand) { return operand.kind == OperandKind::Number; };
  const auto authority = [](const Operand& operand) {
    return std::tuple(number_kind(operand.type), numpy_scalar_type(operand.object).has_value(), bytes_of(operand.type));
  };
  return type_for_number(kernel, arguments, position, is_number, authority);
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
  require_takes_number(parameter, type, operand.type, Py_TYPE(operand.object.ptr())->tp_name,
                       "pass an array of rank 0, such as numpy.array(0, dtype)");
  const std::optional<Scalar> value = value_of(operand, type);
  if (!value) {
    PyErr_Clear();
    fail_number_range(parameter, type);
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
