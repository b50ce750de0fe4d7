#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "sim/cuda/operation.h"
#include "target/target.h"

namespace tw::sim {

class HostModule;

struct ParameterInfo {
  int64_t bytes = 0;
  int64_t alignment = 1;
};

/// A `__global__` function.
struct KernelInfo {
  void (*run)(void* const* parameters) = nullptr;
  std::vector<ParameterInfo> parameters;
  int64_t most_threads = 0;  // these two are its `__launch_bounds__`, and 0 where not given
  int64_t least_blocks = 0;
  int64_t cluster = 0;  // its `__cluster_dims__`, or 0
};

struct Translation {
  std::string host_source;
  std::vector<std::string> kernels;
  std::vector<Operation> operations;  // which the host source refers to by position
  size_t most_inputs = Inputs().size();
  bool has_wgmma = false;
};

/// Turns CUDA C++ that needs no preprocessor into C++ that calls the simulator for each PTX instruction.
Translation translate(std::string_view source, const GpuDescription& gpu);

/// Reads what the compiled translation says of one of its kernels.
KernelInfo find_kernel(const HostModule& module, const std::string& name);

}  // namespace tw::sim
