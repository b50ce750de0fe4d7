#include "lower/gpu/guards.h"

#include <algorithm>
#include <ranges>

#include "expr/linear.h"
#include "expr/simplify.h"

namespace tw {
namespace {

constexpr int64_t kLargestGuard = 400;

// In these two, no expression stands for a guard that is not known.

Expr guard_of_operand(const Expr& node, size_t position, const Expr& guard) {
  if (!guard || (node.op() == Op::Reduce && position == 3)) return {};
  if (node.op() != Op::Select || position == 0) return guard;
  if (contains(node[0], Op::Reduce) || node[0]->tree_size > kLargestGuard) return {};
  return and_then(guard, position == 1 ? node[0] : simplify(negation(node[0])));
}

Expr unite(const Expr& a, const Expr& b) {
  if (a == b || (a && is_integer_constant(a, 1))) return a;
  if (b && is_integer_constant(b, 1)) return b;
  return a && b ? select(a, bool_constant(true), b) : Expr();
}

}  // namespace

Expr and_then(const Expr& a, const Expr& b) {
  if (is_integer_constant(a, 1)) return b;
  return is_integer_constant(b, 1) ? a : select(a, b, bool_constant(false));
}

std::vector<GuardedRead> find_guarded_reads(const std::vector<Expr>& roots) {
  std::vector<Expr> nodes;
  ExprSet seen;
  ExprMap<Expr> guards;
  for (const Expr& root : roots) {
    guards[root] = bool_constant(true);
    visit(root, [&](const Expr& node) {
      if (contains(node, Op::Read) && seen.insert(node).second) nodes.push_back(node);
    });
  }
  std::vector<GuardedRead> reads;
  for (const Expr& node : std::views::reverse(nodes)) {
    Expr guard = guards.at(node);
    if (guard && guard->tree_size > kLargestGuard) guard = {};
    if (guard && node.op() == Op::Read) reads.push_back({.read = node, .guard = guard});
    for (size_t position = 0; position < node->operands.size(); ++position) {
      if (!contains(node[position], Op::Read)) continue;
      const Expr inner = guard_of_operand(node, position, guard);
      const auto [known, is_new] = guards.try_emplace(node[position], inner);
      if (!is_new) known->second = unite(known->second, inner);
    }
  }
  std::ranges::reverse(reads);
  return reads;
}

LaneVariation variation_of(const Expr& condition, const Var& lane, int64_t lanes) {
  if (!uses(condition, lane)) return LaneVariation::None;
  const auto of = [&](size_t operand) { return variation_of(condition[operand], lane, lanes); };
  const Op op = condition.op();
  if (op == Op::And || (op == Op::Select && is_integer_constant(condition[2], 0))) return std::max(of(0), of(1));
  if (op == Op::Not) return of(0) == LaneVariation::None ? LaneVariation::None : LaneVariation::Any;
  if (op == Op::Or) {
    const bool has_fixed_side = std::min(of(0), of(1)) == LaneVariation::None;
    return has_fixed_side ? std::max(of(0), of(1)) : LaneVariation::Any;
  }
  if (op != Op::Le || condition[0].type() != ScalarType::I64) return LaneVariation::Any;
  const Expr slack = condition[1] - condition[0];
  const std::optional<int64_t> stride = stride_in(slack, lane);
  if (!stride || !slack->range.is_bounded()) return LaneVariation::Any;
  // A slack that changes its sign only between two vectors has the same one in all the lanes of each.
  const LinearForm form = linear_form(slack);
  const auto keeps_phase = [&](const LinearForm::Term& term) {
    return term.atom == lane || term.coefficient % lanes == 0;
  };
  const int64_t phase = form.constant % lanes;
  const bool flips_between = (*stride == 1 && phase == 0) || (*stride == -1 && (phase + 1) % lanes == 0);
  return flips_between && std::ranges::all_of(form.terms, keeps_phase) ? LaneVariation::None : LaneVariation::Convex;
}

}  // namespace tw
