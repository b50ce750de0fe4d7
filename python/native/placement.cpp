#include "placement.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/diagnostic.h"

namespace tw::python {
namespace {

bool is_host_scalar(const Operand& operand) { return !operand.gpu && !operand.written && operand.view.shape.empty(); }

std::string place_of(const Operand& operand) {
  return operand.gpu ? fmt::format("on cuda:{}", *operand.gpu) : "in the host's memory";
}

}  // namespace

const Operand* find_gpu_operand(std::span<const Operand> operands) {
  const auto first = std::ranges::find_if(operands, [](const Operand& operand) { return operand.gpu.has_value(); });
  if (first == operands.end()) return nullptr;
  for (const Operand& other : operands) {
    if (other.kind == OperandKind::Absent || is_host_scalar(other)) continue;
    if (other.gpu != first->gpu) {
      fail(Code::Device,
           fmt::format("'{}' is {}, but '{}' is {}", *first->name, place_of(*first), *other.name, place_of(other)), {},
           "move all the tensors to one device");
    }
    if (alignment_of(other.view) < other.view.element_bytes) {
      fail(Code::Unsupported,
           fmt::format("'{}' does not start on a multiple of {} bytes, as its elements must on a GPU", *other.name,
                       other.view.element_bytes),
           {}, "pass a copy");
    }
  }
  return &*first;
}

bool is_used_in_place(const Operand& operand, bool is_result, Route route) {
  return operand.kind != OperandKind::Absent && tw::is_used_in_place(operand.view, is_result, route);
}

GpuArgument passing_of(const Operand& operand, bool is_result, Route route) {
  if (!is_result && is_host_scalar(operand)) return {.by_value = true};
  return operand.kind == OperandKind::Absent ? GpuArgument{} : tw::passing_of(operand.view, is_result, route);
}

}  // namespace tw::python
