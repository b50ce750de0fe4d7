#pragma once

#include <memory>
#include <vector>

#include "compile/specialization.h"
#include "program/slicing.h"
#include "runtime/cuda/device.h"
#include "runtime/loaded_code.h"
#include "runtime/thread_pool.h"

namespace tw {

/// The code that every value of a kernel's open sizes shares.
struct OpenCode {
  std::shared_ptr<const OpenProgram> open;
  bool rules_prove_all = false;  // that `specialize` would

  // On a CPU.
  std::unique_ptr<LoadedCode> entry;
  Parallelism parallelism;

  // Elsewhere.
  Slicing slicing;
  std::vector<std::unique_ptr<Specialization>> pieces;  // of 1, 2, 4, ... slices
};

/// That code, for the values that `program` was specialised for. Fails as the code's rules say.
std::unique_ptr<Specialization> bind_open_sizes(Module module, Program program, std::shared_ptr<const OpenCode> code,
                                                const std::vector<int64_t>& values);

// For a GpuSpecialization, or the open code of a CUDA target: as the methods of the former.
const cuda::Device& gpu_of(const Specialization& code);
void enqueue_on_gpu(const Specialization& code, std::span<std::byte* const> data, cuda::Stream stream);

}  // namespace tw
