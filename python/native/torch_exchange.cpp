#include "torch_exchange.h"

#include <memory>
#include <vector>

#include "dlpack_tensors.h"

namespace tw::python {
namespace {

// These three are laid out as in version 1 of dlpack.h.

struct Version {
  uint32_t major = 1;
  uint32_t minor = 0;
};

struct ManagedTensor {
  Version version;
  void* owner = nullptr;
  void (*release)(ManagedTensor*) = nullptr;
  uint64_t flags = 0;
  nb::dlpack::dltensor tensor;
};

struct ExchangeTable {
  Version version;
  const void* older_table;
  const void* allocate;
  const void* export_managed;
  int (*import_managed)(ManagedTensor*, void** object);
  int (*describe)(void* object, nb::dlpack::dltensor*);
};

/// What is kept for good once PyTorch has been met. The GIL guards it.
struct Torch {
  const ExchangeTable* table = nullptr;
  nb::handle tensor_type;
  nb::handle parameter_type;
  nb::handle is_grad_enabled;
  nb::handle requires_grad;  // these two are names
  nb::handle is_neg;
};

const Torch* torch_of(nb::handle object) {
  static Torch torch;
  if (!torch.tensor_type.is_valid()) {
    const std::string_view name = Py_TYPE(object.ptr())->tp_name;
    if (name != "Tensor" && name != "Parameter") return nullptr;
    nb::object parts = dlpack_helper("exchange")(object);
    if (parts.is_none()) return nullptr;
    const auto* table = static_cast<const ExchangeTable*>(PyCapsule_GetPointer(parts[0].ptr(), "dlpack_exchange_api"));
    PyErr_Clear();
    const bool is_known = table != nullptr && table->version.major == 1 && table->describe != nullptr;
    torch = {is_known ? table : nullptr, parts[1], parts[2], parts[3], parts[4], parts[5]};
    parts.release();
  }
  const bool is_plain = object.type().is(torch.tensor_type) || object.type().is(torch.parameter_type);
  return is_plain && torch.table != nullptr ? &torch : nullptr;
}

struct OwnedResult {
  ManagedTensor managed;
  std::vector<int64_t> numbers;  // the shape, and then the strides
  Block block;
};

}  // namespace

std::optional<nb::dlpack::dltensor> describe_torch_tensor(nb::handle object) {
  const Torch* torch = torch_of(object);
  if (torch == nullptr || nb::getattr(object, torch->is_neg)().is(Py_True)) return std::nullopt;
  if (nb::getattr(object, torch->requires_grad).is(Py_True) && torch->is_grad_enabled().is(Py_True))
    return std::nullopt;
  nb::dlpack::dltensor tensor;
  if (torch->table->describe(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  const int device = tensor.device.device_type;
  const bool is_usual = (device == nb::device::cpu::value || device == nb::device::cuda::value) &&
                        tensor.data != nullptr && tensor.byte_offset == 0 &&
                        (tensor.ndim == 0 || tensor.strides != nullptr);
  return is_usual ? std::optional(tensor) : std::nullopt;
}

nb::object make_torch_tensor(Block& block, nb::dlpack::dtype type, std::span<const int64_t> shape, nb::handle like) {
  const Torch* torch = torch_of(like);
  if (torch == nullptr) return {};
  auto result = std::make_unique<OwnedResult>();
  const size_t rank = shape.size();
  result->numbers.assign(shape.begin(), shape.end());
  result->numbers.resize(2 * rank + 1, 1);
  int64_t* strides = result->numbers.data() + rank;
  for (size_t dimension = rank; dimension-- > 1;) {
    strides[dimension - 1] = strides[dimension] * std::max<int64_t>(shape[dimension], 1);
  }
  result->block = std::move(block);
  result->managed = {.owner = result.get(),
                     .release = [](ManagedTensor* managed) { delete static_cast<OwnedResult*>(managed->owner); },
                     .tensor = {.data = result->block.data(),
                                .device = {nb::device::cpu::value, 0},
                                .ndim = static_cast<int32_t>(rank),
                                .dtype = type,
                                .shape = result->numbers.data(),
                                .strides = strides}};
  void* tensor = nullptr;
  if (torch->table->import_managed(&result.release()->managed, &tensor) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(tensor));
}

}  // namespace tw::python
