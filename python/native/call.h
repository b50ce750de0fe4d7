#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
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

struct Operand;

/// Is given what a call would run, and its arguments.
using CallInspector = std::function<nb::object(const Kernel&, const Signature&, std::span<const Operand>)>;

/// Reads the arguments as a call does, and runs `inspect` in its place.
nb::object inspect_call(CallableKernel& callable, const nb::tuple& values, const nb::tuple& keywords,
                        const CallInspector& inspect);

}  // namespace tw::python
