#include "gradient/affine.h"

#include <algorithm>

#include "expr/simplify.h"
#include "support/integer.h"

namespace tw::gradient {
namespace {

Stride times(Stride stride, const Expr& factor) {
  if (factor.op() == Op::Mul) return times(times(std::move(stride), factor[0]), factor[1]);
  if (const std::optional<int64_t> number = as_integer(factor)) {
    stride.number = wrapping_mul(stride.number, *number);
  } else {
    stride.factors.push_back(factor);
  }
  return stride;
}

bool add(AffineForm& form, const Expr& expr, const Stride& stride, const Nest& nest, const Nest& others) {
  if (!uses_an_index(expr, nest)) {
    form.rest = form.rest + expr * to_expr(stride);
    return true;
  }
  const Stride negated = times(stride, index_constant(-1));
  switch (expr.op()) {
    case Op::Var:
      if (stride.number == 0 || stride.number == INT64_MIN) return false;
      if (std::ranges::count(form.terms, expr, &AffineForm::Term::index) > 0) return false;
      form.terms.push_back({expr, stride});
      return true;
    case Op::Neg: return add(form, expr[0], negated, nest, others);
    case Op::Add:
    case Op::Sub:
      return add(form, expr[0], stride, nest, others) &&
             add(form, expr[1], expr.op() == Op::Add ? stride : negated, nest, others);
    case Op::Mul: {
      const size_t varying = uses_an_index(expr[0], nest) ? 0 : 1;
      const Expr& factor = expr[1 - varying];
      return !uses_an_index(factor, nest) && !uses_an_index(factor, others) &&
             add(form, expr[varying], times(stride, factor), nest, others);
    }
    default: return false;
  }
}

}  // namespace

Stride stride_of(const Expr& product) { return times({}, product); }

Expr to_expr(const Stride& stride) {
  Expr product = index_constant(stride.number);
  for (const Expr& factor : stride.factors) product = simplify(product * factor);
  return product;
}

std::optional<Stride> exact_quotient(Stride stride, const Stride& divisor) {
  if (divisor.number <= 0 || stride.number % divisor.number != 0) return std::nullopt;
  stride.number /= divisor.number;
  for (const Expr& factor : divisor.factors) {
    const auto same = std::ranges::find(stride.factors, factor);
    if (same == stride.factors.end()) return std::nullopt;
    stride.factors.erase(same);
  }
  return stride;
}

std::optional<AffineForm> affine_form(const Expr& expr, const Nest& nest, const Nest& others) {
  AffineForm form{.rest = index_constant(0)};
  if (!add(form, expr, {}, nest, others)) return std::nullopt;
  form.rest = simplify(form.rest);
  return form;
}

}  // namespace tw::gradient
