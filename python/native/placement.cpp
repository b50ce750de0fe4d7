#include "placement.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "support/diagnostic.h"

namespace tw::python {
namespace {

bool is_host_scalar(const Operand& operand) { return !operand.gpu && !operand.written && operand.view.shape.empty(); }

int alignment_of(const View& view) {
  if (is_empty(view)) return kGpuVectorBytes;
  return 1 << std::countr_zero(reinterpret_cast<uintptr_t>(view.data) | uintptr_t{kGpuVectorBytes});
}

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

Route route_to(const Target& target) {
  if (target.kind != TargetKind::Cuda && target.kind != TargetKind::OpenCl) return Route::Host;
  return target.simulated ? Route::Simulator : Route::Copies;
}

bool is_used_in_place(const Operand& operand, bool is_result, Route route) {
  const View& view = operand.view;
  if (operand.kind == OperandKind::Absent) return false;
  if (route == Route::Simulator && alignment_of(view) < view.element_bytes) return false;
  return is_result || route == Route::Copies ? is_dense(view) : is_addressable(view);
}

GpuArgument passing_of(const Operand& operand, bool is_result, Route route) {
  if (!is_result && is_host_scalar(operand)) return {.by_value = true};
  if (route == Route::Copies || !is_used_in_place(operand, is_result, route)) return {};
  return {.alignment = alignment_of(operand.view)};
}

}  // namespace tw::python
