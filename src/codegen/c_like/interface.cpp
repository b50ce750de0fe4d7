#include "codegen/c_like/interface.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "codegen/c_like/identifiers.h"
#include "support/integer.h"
#include "tile/alignment.h"
#include "tile/names.h"

namespace tw::c_like {
namespace {

using Kind = GpuParameter::Kind;

bool overlap_in_scratch(const Buffer& a, const Buffer& b, const GlobalMemory& memory) {
  if (a == b || !memory.scratch_offsets.contains(a) || !memory.scratch_offsets.contains(b)) return false;
  const int64_t distance = memory.scratch_offsets.at(b) - memory.scratch_offsets.at(a);
  return distance < span_bytes(a) && -distance < span_bytes(b);
}

std::string comment_on(const GpuKernel& kernel) {
  std::vector<std::string> tensors(kernel.tensors.size());
  std::ranges::transform(kernel.tensors, tensors.begin(), plain_name);
  return fmt::format("// {}{}{} block{} of {} thread{}, with {} bytes of shared memory.\n", joined(tensors),
                     tensors.empty() ? "" : ": ", kernel.blocks, kernel.blocks == 1 ? "" : "s", kernel.threads,
                     kernel.threads == 1 ? "" : "s", kernel.shared_bytes);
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

std::vector<BufferParameter> buffer_parameters(const GpuKernel& kernel, const Usage& usage,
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

int64_t alignment_of(const Buffer& buffer, const GlobalMemory& memory) {
  const GpuParameter source = source_of(buffer, memory);
  return source.kind == Kind::Scratch ? std::gcd(source.position, kGpuScratchAlignment)
                                      : memory.passing.at(static_cast<size_t>(source.position)).alignment;
}

void check_parameter_bytes(const GpuLaunch& launch, std::string_view name, int64_t most_bytes,
                           std::string_view limiter) {
  int64_t bytes = 0;
  for (const GpuParameter& parameter : launch.parameters) bytes = round_up(bytes, parameter.bytes) + parameter.bytes;
  if (bytes <= most_bytes) return;
  fail(tw::Code::Limit,
       fmt::format("the GPU function for '{}' takes {} parameters in {} bytes, and {} allows {} bytes", name,
                   launch.parameters.size(), bytes, limiter, most_bytes),
       {}, "stack tensors of one shape into one, or split the kernel");
}

GpuSource print_kernels(const GpuProgram& program,
                        const std::function<std::string(const GpuKernel&, GpuLaunch&)>& print) {
  GpuSource source{.plan = {.steps = program.steps, .scratch_bytes = program.memory.scratch_bytes}};
  NameSupply names;
  for (const GpuKernel& kernel : program.kernels) {
    GpuLaunch launch{.function = names.claim("compute_" + plain_name(kernel.name)),
                     .blocks = kernel.blocks,
                     .threads = kernel.threads,
                     .shared_bytes = kernel.shared_bytes};
    source.text += '\n' + comment_on(kernel) + print(kernel, launch);
    source.plan.can_fail =
        source.plan.can_fail || std::ranges::count(launch.parameters, Kind::Failure, &GpuParameter::kind) > 0;
    source.plan.launches.push_back(std::move(launch));
  }
  return source;
}

Expr updated_bits(ReduceKind kind, ScalarType type, const Var& old, const Var& term) {
  const ScalarType wide = is_half(term.type()) ? ScalarType::F32 : term.type();
  const Expr current = type == ScalarType::Bool ? cast(type, old) : bitcast(type, old);
  return bitcast(old.type(), cast(type, call(combiner_of(kind), {cast(wide, current), cast(wide, term)})));
}

}  // namespace tw::c_like
