#include "tile/operand_forms.h"

#include <algorithm>

#include "expr/interval.h"
#include "expr/simplify.h"

namespace tw {
namespace {

/// Every integer up to this is both an `f16` and a `bf16`.
constexpr int64_t kLargestExactHalf = 256;
/// A choice among more values than this is left as it is, so that shared parts are not walked again and again.
constexpr int64_t kLargestNarrowedTree = 2000;

void find_sources(const Expr& expr, ExprSet& seen, std::vector<Expr>& sources) {
  if (!contains(expr, Op::Load) || expr.op() == Op::Reduce || !seen.insert(expr).second) return;
  if (as_guarded_load(expr)) {
    sources.push_back(expr);
  } else if (expr.op() == Op::Select) {
    find_sources(expr[0], seen, sources);
  } else {
    for (const Expr& operand : expr->operands) find_sources(operand, seen, sources);
  }
}

}  // namespace

std::optional<GuardedLoad> as_guarded_load(const Expr& expr) {
  if (expr.op() == Op::Load) return GuardedLoad{.guard = bool_constant(true), .access = expr};
  if (expr.op() != Op::Select || contains(expr[0], Op::Load) || contains(expr[0], Op::Reduce)) return std::nullopt;
  const Expr zero = integer_constant(expr.type(), 0);
  const bool inverted = expr[1] == zero;
  if (expr[inverted ? 1 : 2] != zero) return std::nullopt;
  std::optional<GuardedLoad> inner = as_guarded_load(expr[inverted ? 2 : 1]);
  if (inner) inner->guard = simplify(both(inverted ? negation(expr[0]) : expr[0], inner->guard));
  return inner;
}

bool is_guarded_run(const Expr& expr, const Var& lane, int64_t count, const Alignments& alignments) {
  const std::optional<GuardedLoad> load = as_guarded_load(expr);
  const auto is_loaded = [](const Expr& subscript) { return contains(subscript, Op::Load); };
  return load && std::ranges::none_of(load->access->operands, is_loaded) &&
         (count == 1 || (!uses(load->guard, lane) && is_aligned_run(load->access, lane, count, alignments)));
}

std::vector<Expr> sources_of(const Expr& expr) {
  std::vector<Expr> sources;
  ExprSet seen;
  find_sources(expr, seen, sources);
  return sources;
}

Expr narrowed_exactly(const Expr& expr, ScalarType type) {
  if (expr.op() == Op::Const) {
    const Expr narrow = simplify(cast(type, expr));
    return simplify(cast(expr.type(), narrow)) == expr ? narrow : Expr();
  }
  if (expr.op() == Op::Select && expr->tree_size <= kLargestNarrowedTree) {
    const Expr if_true = narrowed_exactly(expr[1], type);
    const Expr if_false = if_true ? narrowed_exactly(expr[2], type) : Expr();
    if (if_false) return select(expr[0], if_true, if_false);
  }
  if (expr.op() == Op::Cast && is_float(expr.type()) == is_float(type)) {
    // A value that `type` holds comes through this cast unchanged.
    const bool keeps_it = expr.type() == type || (bytes_of(expr.type()) > bytes_of(type) && !is_unsigned(expr.type()));
    if (Expr inner = keeps_it && is_float(expr[0].type()) == is_float(type) ? narrowed_exactly(expr[0], type) : Expr())
      return inner;
    if (is_half(type) && !is_float(expr[0].type()) && expr[0]->range.within(-kLargestExactHalf, kLargestExactHalf))
      return cast(type, expr);
  }
  if (expr.type() == type) return expr;
  if (!is_integer(type) || type == ScalarType::U64 || !is_integer(expr.type())) return {};
  return expr->range.within(range_of(type).lowest, range_of(type).highest) ? cast(type, expr) : Expr();
}

Expr narrowed_operand(const TileOp& op, const Expr& operand, ScalarType type) {
  if (Expr exact = narrowed_exactly(operand, type)) return exact;
  const bool is_factor = op.value.op() == Op::Mul && std::ranges::count(op.value->operands, operand) > 0;
  return is_factor && op.reduction && op.reduction->factor_type == type ? cast(type, operand) : Expr();
}

}  // namespace tw
