#pragma once

#include <vector>

#include "codegen/c_like/usage.h"
#include "lower/gpu/gpu_program.h"

namespace tw::cuda {

/// A buffer in global memory, or a scalar given by value, as one function takes it.
struct BufferParameter {
  Buffer buffer;
  GpuParameter source;
  bool is_constant = false;  // nothing writes it during the launch
  bool is_restricted = false;
};

/// The buffers that a kernel touches: the arguments in their order, then those in scratch memory.
std::vector<BufferParameter> buffer_parameters(const GpuKernel& kernel, const c_like::Usage& usage,
                                               const GlobalMemory& memory);

GpuParameter source_of(const Buffer& buffer, const GlobalMemory& memory);

/// Whether any element of a buffer in global memory lies in an aligned pair of bytes that is all the buffer's own.
bool is_whole_pairs(const Buffer& buffer, const GlobalMemory& memory);

/// Fails with `limit` if a launch has more bytes of parameters than any driver takes.
void check_parameter_bytes(const GpuLaunch& launch, const GpuKernel& kernel);

}  // namespace tw::cuda
