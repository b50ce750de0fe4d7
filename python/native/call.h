#pragma once

#include <map>
#include <memory>
#include <vector>

#include "compile/kernel.h"
#include "support.h"
#include "support/lru_cache.h"

namespace tw::python {

/// What a warm call needs, worked out once for a signature.
struct Plan {
  struct Result {
    ScalarType type = ScalarType::F32;
    std::vector<int64_t> shape;
    int64_t bytes = 0;
  };

  std::shared_ptr<const Specialization> specialization;
  std::vector<Result> results;
  int64_t scratch_bytes = 0;
};

/// A Kernel as Python calls it. The GIL guards `on_gpus` and `plans`.
struct CallableKernel {
  CallableKernel(SourceFile source, KernelOptions given, bool has_target);

  KernelOptions options;
  bool follows_tensors;                            // no target was given
  Kernel kernel;                                   // for tensors in the host's memory
  std::map<int, std::unique_ptr<Kernel>> on_gpus;  // by the ordinal of the GPU that holds them
  LruCache<Plan> plans{kKeptSpecializations};
};

/// Takes arguments as vectorcall gives them: `count` in order, and then one for each of `keywords`, which may be null.
nb::object call_kernel(CallableKernel& callable, PyObject* const* values, size_t count, PyObject* keywords);

}  // namespace tw::python
