#pragma once

#include <cstddef>
#include <cstdint>

// The limits on source text, which docs/language.md states. Together they bound the time that a file takes and the
// depth of every recursion over it, here and in later passes.
namespace tw::lang {

constexpr size_t kMaxSourceBytes = size_t{1} << 20U;
constexpr size_t kMaxNameBytes = 1024;
constexpr size_t kMaxBracketDepth = 256;
/// Each loop index, `if` and `else if` is a level.
constexpr int kMaxStatementDepth = 200;
/// Operands within operands, through `fn` calls too. A flat chain such as `a + b + c` is one level.
constexpr int kMaxOperandNesting = 1000;
/// Of the finished `Expr`, in which a flat chain is as deep as it is long.
constexpr int kMaxExpressionDepth = 4000;
/// Once `fn`s are inlined: in one expression with every use of an argument counted, and in one kernel with each once.
constexpr int64_t kMaxOperations = 1'000'000;
/// Dimensions of a tensor, and indices of one reduction.
constexpr size_t kMaxRank = 32;
constexpr size_t kMaxParameters = 4096;
constexpr int kMaxStatements = 10'000;

}  // namespace tw::lang
