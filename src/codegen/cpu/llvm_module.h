#pragma once

#include "lower/lane_ir.h"
#include "target/target.h"

namespace llvm {
class Module;
}  // namespace llvm

namespace tw {

/// Adds the entry to `module`, and a `CpuTask` for each parallel loop.
void emit_functions(const LaneProgram& program, const CpuDescription& cpu, llvm::Module& module);

}  // namespace tw
