#include "schedule/analysis/index_bounds.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "expr/linear.h"
#include "expr/simplify.h"

namespace tw {
namespace {

constexpr int64_t kLargestPlainIndex = int64_t{1} << 60;
/// Moving a sum into a `min` doubles it, so only small ones are moved.
constexpr int64_t kLargestDistributedTree = 120;

bool is_moderate(const Expr& expr) { return expr->range.within(-kLargestPlainIndex, kLargestPlainIndex); }
bool is_choice(const Expr& atom) { return atom.op() == Op::Min || atom.op() == Op::Max; }
BoundSide opposite(BoundSide side) { return side == BoundSide::Lower ? BoundSide::Upper : BoundSide::Lower; }

Expr constant_bound(const Expr& expr, BoundSide side) {
  return index_constant(side == BoundSide::Lower ? expr->range.lowest : expr->range.highest);
}

std::optional<int64_t> divisor_of(const Expr& atom) {
  const std::optional<int64_t> divisor = atom.op() == Op::FloorDiv ? as_integer(atom[1]) : std::nullopt;
  return divisor > 0 ? divisor : std::nullopt;
}

/// `form` with one of its atoms, a `min` or a `max`, replaced by one operand of that.
Expr with_choice(LinearForm form, const LinearForm::Term& term, size_t operand) {
  form.add(term.atom, -term.coefficient);
  form.add(term.atom[operand], term.coefficient);
  return to_expr(form);
}

/// Whether a sum is the lower of its two forms `with_choice`.
bool takes_lower(const LinearForm::Term& term) { return (term.atom.op() == Op::Min) == (term.coefficient > 0); }

/// Takes one index out of an expression, and all that depends on data.
class Eliminator {
 public:
  explicit Eliminator(const IndexRange& range) : range_(range) {}

  [[nodiscard]] Expr bound(const Expr& expr, BoundSide side) const {
    if (!moves(expr)) return expr;
    const LinearForm form = linear_form(expr);
    if (!std::ranges::all_of(form.terms, is_moderate, &LinearForm::Term::atom) || !is_moderate(expr))
      return constant_bound(expr, side);
    // The end of a tile, `4 * t + min(n - 4 * t, 4)`, reaches `n` at most, which its two terms apart would not show.
    for (const LinearForm::Term& term : form.terms) {
      if (!is_choice(term.atom) || !moves(term.atom) || expr->tree_size > kLargestDistributedTree) continue;
      return simplify(call(takes_lower(term) ? Op::Min : Op::Max,
                           {bound(with_choice(form, term, 0), side), bound(with_choice(form, term, 1), side)}));
    }
    Expr sum = index_constant(form.constant);
    for (const auto& [atom, coefficient] : form.terms) {
      sum = sum + bound_of_atom(atom, coefficient > 0 ? side : opposite(side)) * coefficient;
    }
    return is_moderate(sum) ? simplify(sum) : constant_bound(expr, side);
  }

 private:
  [[nodiscard]] bool moves(const Expr& expr) const {
    return !is_plain_index(expr) || (range_.index && uses(expr, range_.index));
  }

  [[nodiscard]] Expr bound_of_atom(const Expr& atom, BoundSide side) const {
    if (!moves(atom)) return atom;
    if (atom == range_.index) {
      const Expr limit = side == BoundSide::Lower ? range_.begin : range_.end - 1;
      return is_plain_index(limit) ? limit : constant_bound(atom, side);
    }
    if (const std::optional<int64_t> divisor = divisor_of(atom)) return floor_div(bound(atom[0], side), *divisor);
    if (is_choice(atom)) return call(atom.op(), {bound(atom[0], side), bound(atom[1], side)});
    if (atom.op() != Op::Select) return constant_bound(atom, side);
    return call(side == BoundSide::Lower ? Op::Min : Op::Max, {bound(atom[1], side), bound(atom[2], side)});
  }

  const IndexRange& range_;
};

void add_slacks(const Expr& slack, std::vector<Expr>& slacks) {
  const bool can_split = is_plain_index(slack) && slack->tree_size <= kLargestDistributedTree;
  const LinearForm form = can_split ? linear_form(slack) : LinearForm{};
  for (const LinearForm::Term& term : form.terms) {
    if (!is_choice(term.atom)) continue;
    const std::array parts = {with_choice(form, term, 0), with_choice(form, term, 1)};
    const auto may_hold = [](const Expr& part) { return part->range.highest >= 0; };
    if (!takes_lower(term) && std::ranges::count_if(parts, may_hold) != 1) continue;
    for (const Expr& part : parts) {
      if (takes_lower(term) || may_hold(part)) add_slacks(part, slacks);
    }
    return;
  }
  slacks.push_back(slack);
}

}  // namespace

bool is_plain_index(const Expr& expr) {
  return is_moderate(expr) && !contains(expr, Op::Load) && !contains(expr, Op::Checked) && !contains(expr, Op::Reduce);
}

Expr bound_over(Expr expr, std::span<const IndexRange> ranges, BoundSide side) {
  expr = Eliminator({}).bound(expr, side);
  for (const IndexRange& range : std::views::reverse(ranges)) expr = Eliminator(range).bound(expr, side);
  return is_plain_index(expr) ? expr : Expr();
}

std::vector<Expr> slacks_of(const IndexRange& range) {
  std::vector<Expr> slacks;
  add_slacks(range.index - range.begin, slacks);
  add_slacks(range.end - range.index - 1, slacks);
  return slacks;
}

bool narrow_range(IndexRange& range, const Expr& slack) {
  LinearForm rest = linear_form(slack);
  const auto moves = [&](const LinearForm::Term& term) { return uses(term.atom, range.index); };
  // Beside other terms that move, only a lone quotient can be multiplied out.
  const bool is_alone = std::ranges::count_if(rest.terms, moves) == 1;
  const auto found = std::ranges::find_if(rest.terms, [&](const LinearForm::Term& term) {
    return moves(term) && (is_alone || (divisor_of(term.atom) && std::abs(term.coefficient) == 1));
  });
  if (!is_plain_index(slack) || found == rest.terms.end()) return false;
  const auto [atom, coefficient] = *found;
  rest.add(atom, -coefficient);
  // The slack holds where the atom is at least `limit`, or with a negative coefficient at most.
  const Expr quotient = std::abs(coefficient) == 1 ? to_expr(rest) : floor_div(to_expr(rest), std::abs(coefficient));
  const Expr limit = simplify(quotient * (coefficient > 0 ? -1 : 1));
  if (atom == range.index) {
    if (coefficient > 0) range.begin = simplify(maximum(range.begin, limit));
    if (coefficient < 0) range.end = simplify(minimum(range.end, limit + 1));
    return true;
  }
  const std::optional<int64_t> divisor = divisor_of(atom);
  if (!divisor) return false;
  std::vector<Expr> parts;
  add_slacks(coefficient > 0 ? atom[0] - limit * *divisor : limit * *divisor + (*divisor - 1) - atom[0], parts);
  return std::ranges::all_of(parts,
                             [&](const Expr& part) { return part->range.lowest >= 0 || narrow_range(range, part); });
}

}  // namespace tw
