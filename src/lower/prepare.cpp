#include "lower/prepare.h"

#include <algorithm>

#include "expr/traverse.h"
#include "lower/lane_ir.h"
#include "lower/math/expand.h"
#include "lower/zero_choices.h"
#include "tile/access.h"

namespace tw {
namespace {

constexpr int64_t kLargestNarrowedTree = 200;

Expr fuse_multiply(const Expr& expr) {
  if ((expr.op() != Op::Add && expr.op() != Op::Sub) || !is_float(expr.type())) return expr;
  const auto signed_term = [&](const Expr& term) { return expr.op() == Op::Sub ? call(Op::Neg, {term}) : term; };
  const Expr& left = expr[0];
  const Expr& right = expr[1];
  if (right.op() == Op::Mul) return call(Op::MulAdd, {signed_term(right[0]), right[1], left});
  if (left.op() == Op::Mul) return call(Op::MulAdd, {left[0], left[1], signed_term(right)});
  if (expr.op() == Op::Add && right.op() == Op::Neg && right[0].op() == Op::Mul) return fuse_multiply(left - right[0]);
  return expr;
}

bool fits_32_bits(const Expr& expr) {
  return expr.type() == ScalarType::I64 && expr->range.within(INT32_MIN, INT32_MAX);
}

bool is_narrowable(const Expr& expr) {
  const Op op = expr.op();
  const bool is_arithmetic = op == Op::Add || op == Op::Sub || op == Op::Mul || op == Op::Neg || op == Op::FloorDiv ||
                             op == Op::Mod || op == Op::Min || op == Op::Max || op == Op::Lt || op == Op::Le ||
                             op == Op::Eq || op == Op::Ne;
  return is_arithmetic && (is_comparison(op) || fits_32_bits(expr)) &&
         std::ranges::all_of(expr->operands, fits_32_bits);
}

Expr narrow(const Expr& expr) {
  if (expr.op() == Op::Const) return constant(ScalarType::I32, expr->value);
  if (!is_narrowable(expr)) return cast(ScalarType::I32, expr);
  std::vector<Expr> operands;
  for (const Expr& operand : expr->operands) operands.push_back(narrow(operand));
  return call(expr.op(), std::move(operands));
}

}  // namespace

Expr flatten(const Expr& expr) {
  return rewrite(expr, [](const Expr& node) {
    return node.op() == Op::Load ? read(node->buffer, element_offset(node), 1) : node;
  });
}

Expr prepare(const Expr& expr, const CpuDescription& cpu) {
  const Expr fused = rewrite(flatten(expr), fuse_multiply);
  return cpu.has(kThroughOpenCl) ? protect_zero_choices(expand_math(fused, cpu, false)) : expand_math(fused, cpu);
}

Expr prepare(const Expr& expr, const GpuDescription& gpu) {
  const Expr fused = rewrite(flatten(expr), fuse_multiply);
  return gpu.has_warps() ? expand_gpu_math(fused) : protect_zero_choices(expand_short_powers(fused));
}

Expr narrow_index(const Expr& expr) {
  return expr->tree_size <= kLargestNarrowedTree && is_narrowable(expr) ? narrow(expr) : Expr();
}

}  // namespace tw
