#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/c_like/usage.h"
#include "lower/gpu/gpu_program.h"

namespace tw {

struct GpuSource {
  std::string text;  // needs no header
  GpuPlan plan;      // with a launch for each kernel, in their order
};

}  // namespace tw

namespace tw::c_like {

/// A buffer in global memory, or a scalar given by value, as one function takes it.
struct BufferParameter {
  Buffer buffer;
  GpuParameter source;
  bool is_constant = false;  // nothing writes it during the launch
  bool is_restricted = false;
};

/// The buffers that a kernel touches: the arguments in their order, then those in scratch memory.
std::vector<BufferParameter> buffer_parameters(const GpuKernel& kernel, const Usage& usage, const GlobalMemory& memory);

GpuParameter source_of(const Buffer& buffer, const GlobalMemory& memory);

/// What element 0 of a buffer in global memory is known to lie on a multiple of, in bytes.
int64_t alignment_of(const Buffer& buffer, const GlobalMemory& memory);

/// Fails with `limit` if the launch for the operation `name` has more than `most_bytes` of parameters, which is what
/// `limiter` allows.
void check_parameter_bytes(const GpuLaunch& launch, std::string_view name, int64_t most_bytes,
                           std::string_view limiter);

/// The plan of a program, and its functions, each under a comment. `print` gives the text of one, and adds its
/// parameters to the launch.
GpuSource print_kernels(const GpuProgram& program,
                        const std::function<std::string(const GpuKernel&, GpuLaunch&)>& print);

/// What an atomic update makes of the bits `old` of an element of `type`. The term's type may be wider.
Expr updated_bits(ReduceKind kind, ScalarType type, const Var& old, const Var& term);

}  // namespace tw::c_like
