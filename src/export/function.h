#pragma once

#include <optional>
#include <string>
#include <vector>

#include "export/runtime/tables.h"
#include "program/specialize.h"
#include "runtime/code.h"
#include "target/target.h"

namespace tw {

/// A kernel or a model, compiled: all that one function of a library is written from.
struct ExportedFunction {
  enum class Role : uint8_t { Size, Value, Input, InOut, Result };

  struct Argument {
    std::string name;
    Role role = Role::Input;
    ScalarType type = ScalarType::I64;
    std::vector<Expr> shape;
    int64_t slice_bytes = 0;
  };

  struct Step {
    size_t kernel = 0;
    std::vector<exported::Place> places;
    std::string origin;
  };

  /// It has the code of one kind of device.
  struct Kernel {
    CpuCode cpu;
    GpuCode gpu;
    std::vector<IndexCheck> checks;
    bool is_tuned = false;
  };

  struct Variant {
    Target target;
    int alignment = kGpuVectorBytes;  // that it needs of tensors on a GPU
    std::vector<Kernel> kernels;
  };

  std::string name;
  std::vector<Argument> arguments;  // the open sizes first
  std::vector<Step> steps;
  std::vector<Variant> variants;  // in the order of preference
  int64_t arena_bytes = 0;
  std::string constants;  // only a library's sole function may have any

  // For people.
  SizeValues fixed_sizes;
  std::vector<std::string> built_in_inputs;  // of a model, which the function does not take

  // With open sizes.
  std::vector<Var> sizes;
  std::vector<Diagnostic> refusals;
  bool may_repeat = false;
};

}  // namespace tw
