#include "program/isl_expression.h"

#include <isl/ast.h>

namespace tw::isl {

Expr condition_of(const Handle<isl_ast_expr>& expr, const Lookup& lookup) {
  const Expr value = expression_of(expr, lookup);
  return value.type() == ScalarType::Bool ? value : call(Op::Ne, {value, index_constant(0)});
}

Expr expression_of(const Handle<isl_ast_expr>& expr, const Lookup& lookup) {
  const isl_ast_expr_type type = isl_ast_expr_get_type(expr.get());
  if (type == isl_ast_expr_id) return lookup(make(isl_ast_expr_get_id, expr.get()));
  if (type == isl_ast_expr_int) return index_constant(isl::integer(make(isl_ast_expr_get_val, expr.get())));
  const unsigned count = isl::count(isl_ast_expr_op_get_n_arg(expr.get()));
  const auto number = [&](unsigned i) { return expression_of(make(isl_ast_expr_op_get_arg, expr.get(), i), lookup); };
  const auto test = [&](unsigned i) { return condition_of(make(isl_ast_expr_op_get_arg, expr.get(), i), lookup); };
  const auto fold = [&](Op op) {
    Expr result = number(0);
    for (unsigned i = 1; i < count; ++i) result = call(op, {result, number(i)});
    return result;
  };
  switch (isl_ast_expr_op_get_type(expr.get())) {
    case isl_ast_expr_op_and:
    case isl_ast_expr_op_and_then: return both(test(0), test(1));
    case isl_ast_expr_op_or:
    case isl_ast_expr_op_or_else: return either(test(0), test(1));
    case isl_ast_expr_op_max: return fold(Op::Max);
    case isl_ast_expr_op_min: return fold(Op::Min);
    case isl_ast_expr_op_minus: return number(0) * -1;
    case isl_ast_expr_op_add: return fold(Op::Add);
    case isl_ast_expr_op_sub: return fold(Op::Sub);
    case isl_ast_expr_op_mul: return fold(Op::Mul);
    case isl_ast_expr_op_div:
    case isl_ast_expr_op_fdiv_q:
    case isl_ast_expr_op_pdiv_q: return fold(Op::FloorDiv);
    case isl_ast_expr_op_pdiv_r:
    case isl_ast_expr_op_zdiv_r: return fold(Op::Mod);  // the second is only ever compared with 0
    case isl_ast_expr_op_cond:
    case isl_ast_expr_op_select: return select(test(0), number(1), number(2));
    case isl_ast_expr_op_eq: return fold(Op::Eq);
    case isl_ast_expr_op_le: return fold(Op::Le);
    case isl_ast_expr_op_lt: return fold(Op::Lt);
    case isl_ast_expr_op_ge: return less_equal(number(1), number(0));
    case isl_ast_expr_op_gt: return less(number(1), number(0));
    default: fail_internal("isl gave an expression of an unknown kind");
  }
}

}  // namespace tw::isl
