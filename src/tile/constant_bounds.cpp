#include "tile/constant_bounds.h"

#include "expr/interval.h"
#include "expr/simplify.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// Sums of a few such numbers cannot wrap.
constexpr int64_t kLargestBound = int64_t{1} << 48;

bool has_moving_bounds(const Expr& expr) {
  const auto is_tame = [](const Expr& bound) {
    return !contains(bound, Op::Load) && !contains(bound, Op::Reduce) &&
           bound->range.within(-kLargestBound, kLargestBound);
  };
  return expr.op() == Op::Reduce && !is_arg_reduction(expr->reduction) && is_tame(expr[1]) && is_tame(expr[2]) &&
         (!is_fixed_in_call(expr[1]) || !is_fixed_in_call(expr[2]));
}

/// `bound`, or each of those that it is the least or the greatest of.
std::vector<Expr> parts_of(const Expr& bound, Op chooser) {
  if (bound.op() != chooser) return {bound};
  std::vector<Expr> parts = parts_of(bound[0], chooser);
  for (const Expr& part : parts_of(bound[1], chooser)) parts.push_back(part);
  return parts;
}

/// The guard goes inside any reduction of the same kind, so that the two can be axes of one operation.
Expr guarded(const Expr& guard, const Expr& term, ReduceKind kind) {
  if (term.op() == Op::Reduce && term->reduction == kind && is_fixed_in_call(term[1]) && is_fixed_in_call(term[2]))
    return with_operands(term, {term[0], term[1], term[2], guarded(guard, term[3], kind)});
  const Expr identity = constant(term.type(), identity_of(kind, term.type()));
  if (term.op() == Op::Select && term[2] == identity && !contains(term[0], Op::Load))
    return select(both(guard, term[0]), term[1], identity);
  return select(guard, term, identity);
}

Expr over(const Expr& reduction, const Expr& first, const Expr& count) {
  const Expr zero = index_constant(0);
  const Var step = make_var(reduction[0]->name, ScalarType::I64, index_range(zero, count));
  const Expr index = first + step;
  Expr guard = bool_constant(true);
  for (const Expr& begin : parts_of(reduction[1], Op::Max)) guard = both(guard, less_equal(begin, index));
  for (const Expr& end : parts_of(reduction[2], Op::Min)) guard = both(guard, less(index, end));
  const Expr term = guarded(guard, substitute(reduction[3], {{reduction[0], index}}), reduction->reduction);
  return with_operands(reduction, {step, zero, count, simplify(term)});
}

int64_t hull_width(const Expr& reduction) { return reduction[2]->range.highest - reduction[1]->range.lowest; }

Expr as_fixed_window(const Expr& expr) {
  if (!has_moving_bounds(expr)) return expr;
  for (const Expr& begin : parts_of(expr[1], Op::Max)) {
    for (const Expr& end : parts_of(expr[2], Op::Min)) {
      const std::optional<int64_t> width = as_integer(simplify(end - begin));
      if (!as_integer(begin) && width > 0 && width <= hull_width(expr))
        return over(expr, begin, index_constant(*width));
    }
  }
  return expr;
}

}  // namespace

Expr with_fixed_windows(const Expr& expr) { return rewrite(expr, as_fixed_window); }

Expr over_its_hull(const Expr& reduction, std::span<const Axis> open_axes) {
  if (!has_moving_bounds(reduction) || hull_width(reduction) <= 0) return {};
  const Expr first = index_constant(reduction[1]->range.lowest);
  if (open_axes.empty()) return over(reduction, first, index_constant(hull_width(reduction)));
  const Expr end = highest_over(reduction[2], open_axes);
  if (!end || !is_fixed_in_call(end) || !is_integer_constant(first, 0) || end->range.lowest < 1) return {};
  return over(reduction, first, end);
}

}  // namespace tw
