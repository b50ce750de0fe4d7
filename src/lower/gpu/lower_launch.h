#pragma once

#include <vector>

#include "lower/gpu/kernel_builder.h"

namespace tw {

/// What a launch takes over from a loop or a branch around it that the host cannot follow exactly.
struct Premise {
  Var var;  // to be named; without one, `value` is a condition on all that follows
  Expr value;
};

struct ThreadLaunch {
  std::vector<const TileLoop*> nest;  // of parallel loops around the body; without any, there is one block
  const TileBlock* body = nullptr;
  std::vector<Premise> premises;
  bool can_fail = false;  // some subscript of the program is checked
};

struct LoweredLaunch {
  GpuKernel kernel;
  std::vector<Buffer> scratch;  // the locals that it wants in global memory
};

/// A launch in which no operation has a matrix instruction. It leaves `loop_indices` to the caller.
LoweredLaunch lower_thread_launch(const ThreadLaunch& launch, const GpuContext& context);

/// Whether a subscript anywhere in the statement is checked as it runs.
bool can_fail(const TileStatement& statement);

}  // namespace tw
