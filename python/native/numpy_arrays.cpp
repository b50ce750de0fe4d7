#include "numpy_arrays.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <fmt/core.h>
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>

#include "support/diagnostic.h"
#include "support/integer.h"

namespace tw::python {
namespace {

// In the order of ScalarType. NumPy has no bfloat16 of its own.
constexpr std::array kTypeNumbers =
    std::to_array<int>({NPY_BOOL, NPY_INT8, NPY_INT16, NPY_INT32, NPY_INT64, NPY_UINT8, NPY_UINT16, NPY_UINT32,
                        NPY_UINT64, NPY_FLOAT16, NPY_NOTYPE, NPY_FLOAT32, NPY_FLOAT64});

PyArray_Descr* bfloat16_descriptor = nullptr;  // found at its first use, and kept

std::optional<ScalarType> type_of(const PyArray_Descr* descriptor) {
  const int number = descriptor->type_num;
  if (number == NPY_FLOAT32) return ScalarType::F32;
  if (number == NPY_FLOAT64) return ScalarType::F64;
  if (number == NPY_FLOAT16) return ScalarType::F16;
  if (number == NPY_BOOL) return ScalarType::Bool;
  const auto bytes = static_cast<int>(PyDataType_ELSIZE(descriptor));
  if (PyTypeNum_ISINTEGER(number)) return integer_type(bytes, PyTypeNum_ISSIGNED(number));
  if (bytes == 2 && std::string_view(descriptor->typeobj->tp_name).ends_with("bfloat16")) return ScalarType::BF16;
  return std::nullopt;
}

void find_bfloat16(const std::string& name) {
  const nb::object module = nb::steal(PyImport_ImportModule("ml_dtypes"));
  if (!module.is_valid()) {
    PyErr_Clear();
    fail(Code::Unsupported, fmt::format("'{}' is bf16, which NumPy has only through the package ml_dtypes", name), {},
         "pip install ml_dtypes");
  }
  if (PyArray_DescrConverter(module.attr("bfloat16").ptr(), &bfloat16_descriptor) == 0) throw nb::python_error();
}

PyArray_Descr* new_descriptor(ScalarType type) {
  if (type != ScalarType::BF16) return PyArray_DescrFromType(kTypeNumbers[static_cast<size_t>(type)]);
  Py_INCREF(bfloat16_descriptor);
  return bfloat16_descriptor;
}

void free_block(PyObject* capsule) {
  Block::deallocate(static_cast<std::byte*>(PyCapsule_GetPointer(capsule, nullptr)));
}

}  // namespace

void import_numpy() {
  if (PyArray_API == nullptr && _import_array() < 0) throw nb::python_error();
}

bool read_numpy_array(Operand& operand, Arena& arena) {
  if (!PyArray_Check(operand.object.ptr())) return false;
  auto* array = reinterpret_cast<PyArrayObject*>(operand.object.ptr());
  const std::optional<ScalarType> type = type_of(PyArray_DESCR(array));
  if (!type) fail_element_type(operand, nb::str(nb::handle(reinterpret_cast<PyObject*>(PyArray_DESCR(array)))).c_str());
  const std::span<const int64_t> shape(PyArray_DIMS(array), static_cast<size_t>(PyArray_NDIM(array)));
  set_view(operand, *type, PyArray_DATA(array), shape, PyArray_STRIDES(array), 1, arena);
  operand.kind = OperandKind::NumPy;
  operand.view.swapped = PyArray_ISBYTESWAPPED(array);
  operand.read_only = !PyArray_ISWRITEABLE(array);
  return true;
}

std::optional<ScalarType> numpy_scalar_type(nb::handle object) {
  if (!PyArray_IsScalar(object.ptr(), Generic)) return std::nullopt;
  const nb::object descriptor = checked(reinterpret_cast<PyObject*>(PyArray_DescrFromScalar(object.ptr())));
  return type_of(reinterpret_cast<PyArray_Descr*>(descriptor.ptr()));
}

void require_numpy_array(ScalarType type, std::span<const int64_t> shape, const std::string& name) {
  if (type == ScalarType::BF16 && bfloat16_descriptor == nullptr) find_bfloat16(name);
  int64_t bytes = bytes_of(type);
  for (const int64_t extent : shape) bytes = saturating_mul(bytes, std::max<int64_t>(extent, 1));
  if (bytes == INT64_MAX)
    fail(Code::Limit, fmt::format("the extents of '{}' multiply to more than NumPy allows", name));
}

nb::object make_numpy_array(Block block, ScalarType type, std::span<const int64_t> shape) {
  nb::object owner = checked(PyCapsule_New(block.data(), nullptr, free_block));
  std::byte* data = block.release();
  nb::object array = checked(PyArray_NewFromDescr(&PyArray_Type, new_descriptor(type), static_cast<int>(shape.size()),
                                                  shape.data(), nullptr, data, NPY_ARRAY_CARRAY, nullptr));
  if (PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), owner.release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace tw::python
