#include "lower/math/expand.h"

#include "expr/traverse.h"
#include "lower/math/functions.h"
#include "lower/math/half_casts.h"
#include "lower/math/quotient.h"

namespace tw {
namespace {

/// LLVM moves an exact operation on a widened `f16` to before the widening, where x86 does it a lane at a time. The
/// lowest bit of such a value is always 0, which LLVM does not know, so clearing that bit keeps the operation in `f32`.
Expr keep_in_f32(const Expr& node) {
  const Op op = node.op();
  const bool is_exact = is_comparison(op) || op == Op::Min || op == Op::Max || op == Op::IsNan || op == Op::IsInf ||
                        (op >= Op::Abs && op <= Op::Round);
  if (!is_exact) return node;
  std::vector<Expr> operands = node->operands;
  for (Expr& operand : operands) {
    if (operand.op() != Op::Cast || operand.type() != ScalarType::F32 || operand[0].type() != ScalarType::F16) continue;
    const Expr bits = bitcast(ScalarType::I32, operand);
    operand = bitcast(ScalarType::F32, call(Op::And, {bits, integer_constant(ScalarType::I32, -2)}));
  }
  return with_operands(node, std::move(operands));
}

}  // namespace

Expr expand_real(const Expr& node, bool fused, bool may_widen) {
  const auto operand = [&](size_t place) { return math::Real(node[place], fused); };
  switch (node.op()) {
    case Op::Rsqrt: return (1 / math::sqrt(operand(0))).expr();
    case Op::Exp: return math::exp(operand(0)).expr();
    case Op::Expm1: return math::expm1(operand(0)).expr();
    case Op::Log: return math::log(operand(0)).expr();
    case Op::Log1p: return math::log1p(operand(0)).expr();
    case Op::Sin: return math::sin(operand(0)).expr();
    case Op::Cos: return math::cos(operand(0)).expr();
    case Op::Tan: return math::tan(operand(0)).expr();
    case Op::Tanh: return math::tanh(operand(0)).expr();
    case Op::Erf: return math::erf(operand(0)).expr();
    case Op::Sigmoid: return math::sigmoid(operand(0)).expr();
    case Op::FloorDiv: return math::floor_quotient(operand(0), operand(1)).expr();
    case Op::Mod: return math::floor_remainder(operand(0), operand(1)).expr();
    case Op::Pow: return math::pow(operand(0), operand(1), may_widen).expr();
    case Op::Atan2: return math::atan2(operand(0), operand(1)).expr();
    default: return node;
  }
}

Expr expand_math(const Expr& expr, const CpuDescription& cpu, bool may_widen) {
  const bool is_arm = cpu.architecture == Architecture::AArch64;
  const bool fused = is_arm || cpu.has("fma");
  const bool native_f16 = is_arm || cpu.has("f16c");
  const Expr expanded = rewrite(expr, [&](const Expr& node) {
    if (node.op() == Op::Cast && (is_half(node.type()) || is_half(node[0].type()))) {
      return math::expand_half_cast(node.type(), node[0], native_f16);
    }
    if (is_float(node.type())) return expand_real(node, fused, may_widen);
    return node.op() == Op::Pow ? math::expand_integer_power(node) : node;
  });
  return cpu.has("f16c") ? rewrite(expanded, keep_in_f32) : expanded;
}

Expr expand_gpu_math(const Expr& expr) {
  return rewrite(expr, [](const Expr& node) {
    if (node.op() == Op::Pow)
      return is_float(node.type()) ? expand_real(node, true, true) : math::expand_integer_power(node);
    if (node.type() != ScalarType::F32) return node;
    // A GPU's division has a branch and a call in it. Near 0 these functions have an ulp to spare for its substitute.
    const Op op = node.op();
    const bool is_tolerant = op == Op::Erf || op == Op::Tanh || op == Op::Exp || op == Op::Sigmoid;
    const Expr function = is_tolerant ? call(op, {math::quotient_by_multiplying(node[0])}) : node;
    return op == Op::Erf || op == Op::Tan ? expand_real(function, true, true) : function;
  });
}

Expr expand_short_powers(const Expr& expr) {
  return rewrite(expr, [](const Expr& node) {
    if (node.op() != Op::Pow) return node;
    if (!is_float(node.type())) return math::expand_integer_power(node);
    const std::optional<math::Real> power = math::short_power({node[0], true}, {node[1], true});
    return power ? power->expr() : node;
  });
}

}  // namespace tw
