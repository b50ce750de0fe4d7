#include "dlpack_tensors.h"

#include <fmt/core.h>
#include <nanobind/ndarray.h>

#include <optional>

#include "support/diagnostic.h"
#include "torch_exchange.h"

namespace tw::python {
namespace {

using Tensor = nb::ndarray<nb::ro>;

nb::dlpack::dtype dlpack_type(ScalarType type) {
  using enum nb::dlpack::dtype_code;
  auto code = is_float(type) ? Float : is_signed(type) ? Int : UInt;
  if (type == ScalarType::Bool) code = Bool;
  if (type == ScalarType::BF16) code = Bfloat;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(bits_of(type)), 1};
}

ScalarType type_of(const Operand& operand, nb::dlpack::dtype given) {
  for (int number = 0; number <= static_cast<int>(ScalarType::F64); ++number) {
    if (dlpack_type(static_cast<ScalarType>(number)) == given) return static_cast<ScalarType>(number);
  }
  const nb::object name = nb::getattr(operand.object, "dtype", nb::none());
  fail_element_type(operand, name.is_none() ? fmt::format("{} of DLPack", given.code) : nb::str(name).c_str());
}

}  // namespace

nb::object dlpack_helper(const char* name) {
  // Not a guarded static: the import may hand the GIL to a thread that would then wait on the guard.
  static PyObject* module = nullptr;
  if (module == nullptr) module = nb::module_::import_("tilewright._dlpack").release().ptr();
  return nb::getattr(module, name);
}

bool read_dlpack_tensor(Operand& operand, Arena& arena) {
  if (const auto plain = operand.written ? std::nullopt : describe_torch_tensor(operand.object)) {
    if (plain->device.device_type == nb::device::cuda::value) operand.gpu = plain->device.device_id;
    const ScalarType type = type_of(operand, plain->dtype);
    set_view(operand, type, plain->data, {plain->shape, static_cast<size_t>(plain->ndim)}, plain->strides,
             bytes_of(type), arena);
    operand.kind = OperandKind::DLPack;
    operand.read_only = true;
    operand.export_owner = nb::borrow(operand.object);
    return true;
  }
  if (!nb::hasattr(operand.object, "__dlpack__")) return false;
  const nb::object capsule = dlpack_helper("export")(operand.object, to_str(*operand.name), operand.written);
  Tensor tensor;
  if (nb::ndarray<> writable; operand.written && nb::try_cast(capsule, writable, false)) {
    tensor = Tensor(writable);
  } else if (nb::try_cast(capsule, tensor, false)) {
    operand.read_only = true;
  } else {
    fail(Code::Type, fmt::format("the __dlpack__ of '{}' gave no DLPack tensor", *operand.name));
  }
  const int device = tensor.device_type();
  if (device == nb::device::cuda::value || device == nb::device::cuda_managed::value) {
    operand.gpu = tensor.device_id();
  } else if (device != nb::device::cpu::value && device != nb::device::cuda_host::value) {
    fail(Code::Device, fmt::format("'{}' is on a device that is neither the CPU nor a CUDA GPU", *operand.name), {},
         "copy it to the CPU's memory");
  }
  const ScalarType type = type_of(operand, tensor.dtype());
  set_view(operand, type, const_cast<void*>(tensor.data()), {tensor.shape_ptr(), tensor.ndim()}, tensor.stride_ptr(),
           bytes_of(type), arena);
  if (tensor.data() == nullptr && !is_empty(operand.view)) {
    fail(Code::Type, fmt::format("'{}' has a shape but no memory", *operand.name), {}, "pass a plain, dense tensor");
  }
  operand.kind = OperandKind::DLPack;
  operand.export_owner =
      nb::capsule(new Tensor(std::move(tensor)), [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  return true;
}

nb::object make_dlpack_tensor(Block block, ScalarType type, std::span<const int64_t> shape, nb::handle like) {
  if (nb::object tensor = make_torch_tensor(block, dlpack_type(type), shape, like); tensor.is_valid()) return tensor;
  const nb::capsule owner(block.data(), [](void* data) noexcept { Block::deallocate(static_cast<std::byte*>(data)); });
  nb::ndarray<nb::array_api> tensor(block.release(), shape.size(), reinterpret_cast<const size_t*>(shape.data()), owner,
                                    nullptr, dlpack_type(type), nb::device::cpu::value);
  return dlpack_helper("adopt")(nb::cast(tensor, nb::rv_policy::reference), like);
}

}  // namespace tw::python
