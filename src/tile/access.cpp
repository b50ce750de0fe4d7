#include "tile/access.h"

#include <algorithm>

#include "expr/linear.h"
#include "expr/open_size.h"
#include "expr/simplify.h"
#include "support/integer.h"

namespace tw {
namespace {

constexpr int64_t kDivisionCost = 6;
constexpr int64_t kFunctionCost = 20;
constexpr int64_t kUnknownTurns = 64;

int64_t node_cost(const Expr& expr) {
  const Op op = expr.op();
  if (op <= Op::Select) return 0;
  if (op == Op::Div || op == Op::Sqrt || op == Op::Rsqrt || op == Op::FloorDiv || op == Op::Mod) return kDivisionCost;
  return (op >= Op::Exp && op <= Op::Sigmoid) || op == Op::Pow || op == Op::Atan2 ? kFunctionCost : 1;
}

int64_t cost_of(const Expr& expr, ExprSet& seen) {
  const bool is_index = !is_float(expr.type()) && !contains(expr, Op::Load) && !contains(expr, Op::Reduce);
  if (expr.op() == Op::Load || is_index || !seen.insert(expr).second) return 0;
  if (expr.type() == ScalarType::F64 && is_fixed_in_call(expr)) return 0;
  int64_t cost = node_cost(expr);
  for (const Expr& operand : expr->operands) cost = checked_add(cost, cost_of(operand, seen)).value_or(INT64_MAX);
  if (expr.op() != Op::Reduce) return cost;
  const Expr turns = expr[2] - expr[1];
  return saturating_mul(std::max<int64_t>(cost, 2), std::clamp<int64_t>(turns->range.highest, 1, kUnknownTurns));
}

bool is_one_access(const Expr& expr) {
  if (expr.op() == Op::Cast) return is_one_access(expr[0]);
  return expr.op() == Op::Load || expr.op() == Op::Select || expr.op() == Op::Reduce;
}

void find_operands(const Expr& expr, const TileOp& op, ExprSet& seen, std::vector<Operand>& operands) {
  if (!contains(expr, Op::Load) || !seen.insert(expr).second) return;
  const bool uses_every_axis = std::ranges::all_of(op.axes, [&](const Axis& axis) {
    return axis.kind != AxisKind::Parallel || axis.largest_extent() == 1 || uses(expr, axis.index);
  });
  if (uses_every_axis && !is_one_access(expr)) {
    for (const Expr& operand : expr->operands) find_operands(operand, op, seen, operands);
    return;
  }
  std::string name = collect(expr, Op::Load).front()->buffer->name;
  while (std::ranges::find(operands, name, &Operand::name) != operands.end()) name += '\'';
  operands.push_back({.name = name, .value = expr});
}

/// The constant part of each stride stays a coefficient, where the simplifier can see it.
Expr offset_in_open_shape(const Expr& access) {
  LinearForm offset;
  int64_t constant_stride = 1;
  Expr open_stride;
  for (size_t dimension = access->operands.size(); dimension-- > 0;) {
    offset.add(open_stride ? access[dimension] * open_stride : access[dimension], constant_stride);
    const Expr& extent = access->buffer->shape[dimension];
    if (const std::optional<int64_t> known = as_integer(extent)) {
      constant_stride = saturating_mul(constant_stride, *known);
    } else {
      open_stride = open_stride ? open_stride * extent : extent;
    }
  }
  return simplify(to_expr(offset));
}

}  // namespace

Expr element_offset(const Expr& access) {
  if (has_open_shape(access->buffer)) return offset_in_open_shape(access);
  const std::vector<int64_t> strides = strides_of(access->buffer);
  LinearForm offset;
  for (size_t dimension = 0; dimension < strides.size(); ++dimension) {
    offset.add(access[dimension], strides[dimension]);
    // A broadcast dimension moves nothing but must still be checked, so it adds a term that is always 0.
    if (strides[dimension] == 0 && contains(access[dimension], Op::Checked)) {
      offset.add(minimum(access[dimension], index_constant(0)));
    }
  }
  return simplify(to_expr(offset));
}

std::optional<int64_t> access_stride(const Expr& access, const Var& index) {
  return uses(access, index) ? stride_in(element_offset(access), index) : 0;
}

bool is_always_in_range(const Expr& access) {
  const std::vector<Expr>& shape = access->buffer->shape;
  for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
    if (!access[dimension]->range.within(0, shape[dimension]->range.lowest - 1)) return false;
  }
  return true;
}

bool is_safe_without_guards(const Expr& expr) {
  // A guard may be all that keeps a loaded bound from being astronomical.
  const auto loads_a_bound = [](const Expr& reduction) {
    return contains(reduction[1], Op::Load) || contains(reduction[2], Op::Load);
  };
  return !contains(expr, Op::Checked) && std::ranges::all_of(collect(expr, Op::Load), is_always_in_range) &&
         std::ranges::none_of(collect(expr, Op::Reduce), loads_a_bound);
}

int64_t arithmetic_cost(const Expr& expr) {
  ExprSet seen;
  return cost_of(expr, seen);
}

std::vector<Operand> operands_of(const TileOp& op) {
  std::vector<Operand> operands;
  ExprSet seen;
  find_operands(op.value, op, seen, operands);
  return operands;
}

bool is_contraction(const TileOp& op) {
  if (!op.reduction || contains(op.value, Op::Reduce)) return false;
  const std::vector<Operand> operands = operands_of(op);
  const auto are_crossed = [&](const Axis& row, const Axis& column) {
    const auto users = [&](bool of_row, bool of_column) {
      return std::ranges::count_if(operands, [&](const Operand& operand) {
        return uses(operand.value, row.index) == of_row && uses(operand.value, column.index) == of_column;
      });
    };
    return row.kind == AxisKind::Parallel && column.kind == AxisKind::Parallel && users(true, false) > 0 &&
           users(false, true) > 0 && users(true, true) == 0;
  };
  return std::ranges::any_of(op.axes, [&](const Axis& row) {
    return std::ranges::any_of(op.axes, [&](const Axis& column) { return are_crossed(row, column); });
  });
}

}  // namespace tw
