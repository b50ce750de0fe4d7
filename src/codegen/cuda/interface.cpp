#include "codegen/cuda/interface.h"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>

#include "support/integer.h"

namespace tw::cuda {
namespace {

using Kind = GpuParameter::Kind;

constexpr int64_t kMostParameterBytes = 32764;

/// From the first element to the end of the last, for strides that are not negative.
int64_t span_bytes(const Buffer& buffer) {
  const std::vector<int64_t> extents = extents_of(buffer);
  const std::vector<int64_t> strides = strides_of(buffer);
  int64_t elements = 1;
  for (size_t i = 0; i < extents.size(); ++i) {
    elements = saturating_add(elements, saturating_mul(std::max<int64_t>(extents[i] - 1, 0), std::abs(strides[i])));
  }
  return saturating_mul(elements, bytes_of(buffer->type));
}

bool overlap_in_scratch(const Buffer& a, const Buffer& b, const GlobalMemory& memory) {
  if (a == b || !memory.scratch_offsets.contains(a) || !memory.scratch_offsets.contains(b)) return false;
  const int64_t distance = memory.scratch_offsets.at(b) - memory.scratch_offsets.at(a);
  return distance < span_bytes(a) && -distance < span_bytes(b);
}

}  // namespace

GpuParameter source_of(const Buffer& buffer, const GlobalMemory& memory) {
  if (const auto found = memory.scratch_offsets.find(buffer); found != memory.scratch_offsets.end()) {
    return {.kind = Kind::Scratch, .position = found->second};
  }
  const auto argument = std::ranges::find(memory.arguments, buffer);
  if (argument == memory.arguments.end()) fail_internal("'" + buffer->name + "' is in no memory");
  const int64_t position = argument - memory.arguments.begin();
  if (!memory.passing.at(static_cast<size_t>(position)).by_value) return {.kind = Kind::Argument, .position = position};
  return {.kind = Kind::Value, .position = position, .bytes = bytes_of(buffer->type)};
}

std::vector<BufferParameter> buffer_parameters(const GpuKernel& kernel, const c_like::Usage& usage,
                                               const GlobalMemory& memory) {
  std::unordered_set<Buffer> global = usage.touched;
  for (const SharedBuffer& shared : kernel.shared) global.erase(shared.buffer);
  for (const Buffer& array : kernel.registers) global.erase(array);
  std::unordered_set<Buffer> written = usage.written;
  for (const KernelTensorMap& map : kernel.tensor_maps) written.insert(map.tensor);
  std::erase_if(written, [](const Buffer& buffer) { return buffer->role == BufferRole::Input; });

  std::vector<BufferParameter> parameters;
  parameters.reserve(global.size());
  for (const Buffer& buffer : global) {
    const auto overlaps = [&](const Buffer& other) { return overlap_in_scratch(buffer, other, memory); };
    const bool is_constant = !written.contains(buffer) && std::ranges::none_of(written, overlaps);
    // `__restrict__` would let the compiler keep a value in a register across a barrier.
    const bool is_private = !usage.communicates && std::ranges::none_of(global, overlaps);
    parameters.push_back({.buffer = buffer,
                          .source = source_of(buffer, memory),
                          .is_constant = is_constant,
                          .is_restricted = is_constant || is_private});
  }
  std::ranges::sort(parameters, {}, [](const BufferParameter& parameter) {
    return std::tuple(parameter.source.kind == Kind::Scratch, parameter.source.position, parameter.buffer->serial);
  });
  return parameters;
}

bool is_whole_pairs(const Buffer& buffer, const GlobalMemory& memory) {
  const GpuParameter source = source_of(buffer, memory);
  const bool starts_pair = source.kind == Kind::Scratch
                               ? source.position % 2 == 0
                               : memory.passing.at(static_cast<size_t>(source.position)).alignment > 1;
  const bool ascends = std::ranges::all_of(buffer->strides, [](int64_t stride) { return stride >= 0; });
  return starts_pair && ascends && span_bytes(buffer) == element_count(buffer) && element_count(buffer) % 2 == 0;
}

void check_parameter_bytes(const GpuLaunch& launch, const GpuKernel& kernel) {
  int64_t bytes = 0;
  for (const GpuParameter& parameter : launch.parameters) bytes = round_up(bytes, parameter.bytes) + parameter.bytes;
  if (bytes <= kMostParameterBytes) return;
  fail(Code::Limit,
       fmt::format("the GPU function for '{}' takes {} parameters in {} bytes, and CUDA allows {} bytes", kernel.name,
                   launch.parameters.size(), bytes, kMostParameterBytes),
       {}, "stack tensors of one shape into one, or split the kernel");
}

}  // namespace tw::cuda
