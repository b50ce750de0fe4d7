#pragma once

#include <cstdint>
#include <memory_resource>
#include <optional>
#include <string>

#include "runtime/memory.h"
#include "runtime/view.h"
#include "support.h"
#include "support/scalar_type.h"

namespace tw::python {

/// Holds all that a call allocates for its own use. It starts on the stack.
using Arena = std::pmr::monotonic_buffer_resource;

/// A number is one of Python's or a NumPy scalar, and has no memory of the caller's.
enum class OperandKind : uint8_t { Absent, Number, NumPy, DLPack };

/// An argument or a result of one call.
struct Operand {
  nb::handle object;
  const std::string* name = nullptr;
  bool written = false;

  OperandKind kind = OperandKind::Absent;
  ScalarType type = ScalarType::F32;
  View view;
  std::optional<int> gpu;  // the ordinal of the one whose memory `view` is in
  bool read_only = false;
  nb::object export_owner;  // keeps a DLPack tensor's memory alive

  Block dense;      // what the kernel uses instead of `view`: a copy, or a new result
  nb::object made;  // the same on a GPU
};

/// Gives an operand its type and its view. The shape and the strides are copied, since another thread may change the
/// tensor's own while the kernel runs.
void set_view(Operand& operand, ScalarType type, void* data, std::span<const int64_t> shape, const int64_t* strides,
              int64_t stride_bytes, Arena& arena);

/// Fails with `type`, for elements that the language lacks.
[[noreturn]] void fail_element_type(const Operand& operand, std::string_view type);

}  // namespace tw::python
