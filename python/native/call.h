#pragma once

#include <map>
#include <memory>
#include <vector>

#include "compile/call_plan.h"
#include "compile/kernel.h"
#include "support.h"
#include "support/lru_cache.h"

namespace tw::python {

using Plan = CallPlan;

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
