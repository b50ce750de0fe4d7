#pragma once

#include <span>

#include "expr/expr.h"
#include "target/target.h"

namespace llvm {
class IRBuilderBase;
class Type;
class Value;
}  // namespace llvm

namespace tw {

/// The type of a value in a register. `f16` and `bf16` are their bits, as only casts look into them.
llvm::Type* register_type(llvm::IRBuilderBase& builder, ScalarType type, int lanes);

/// Any Lane IR node but a Var or a Read, from the values of its operands.
llvm::Value* emit_arithmetic(llvm::IRBuilderBase& builder, const CpuDescription& cpu, const Expr& expr,
                             std::span<llvm::Value* const> operands);

}  // namespace tw
