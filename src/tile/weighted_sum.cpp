#include "tile/weighted_sum.h"

#include <algorithm>

#include "expr/simplify.h"
#include "tile/masks.h"

namespace tw {
namespace {

/// Whether some subscript of `expr` uses `index` where the same one of the same tensor in `other` uses `other_index`.
bool moves_alike(const Expr& expr, const Var& index, const Expr& other, const Var& other_index) {
  for (const Expr& access : collect(expr, Op::Load)) {
    for (const Expr& twin : collect(other, Op::Load)) {
      for (size_t dimension = 0; twin->buffer == access->buffer && dimension < access->operands.size(); ++dimension) {
        if (uses(access[dimension], index) && uses(twin[dimension], other_index)) return true;
      }
    }
  }
  return false;
}

void assume(const Expr& condition, bool truth, ExprMap<Expr>& facts) {
  facts[condition] = bool_constant(truth);
  if (condition.op() == Op::Not) assume(condition[0], !truth, facts);
  if (condition.op() != (truth ? Op::And : Op::Or)) return;
  for (const Expr& part : condition->operands) assume(part, truth, facts);
}

/// Whether an axis is one of `whole` points, or what splitting has left of such an axis.
bool is_part_of(const Axis& axis, const Expr& whole) {
  return as_integer(whole) == axis.whole || (axis.extent == whole && is_integer_constant(axis.origin, 0));
}

class Matcher {
 public:
  Matcher(const WeightSource& source, const TileOp& sum)
      : source_(source), sum_(sum), index_(scanned_axis(sum).index), one_(integer_constant(sum.value.type(), 1)) {
    found_.scale = one_;
  }

  std::optional<WeightedSum> match(const Expr& term) {
    if (!pair_axes(term)) return std::nullopt;
    found_.term = strip(term, {});
    if (!found_.term || !found_.exponent || !can_move_out(found_.scale) || !can_move_out(found_.exponent))
      return std::nullopt;
    return std::move(found_);
  }

 private:
  [[nodiscard]] bool is_late(const Expr& expr) const {
    return std::ranges::any_of(collect(expr, Op::Load),
                               [&](const Expr& access) { return source_.late.contains(access->buffer); });
  }

  /// What moves out of the sum is evaluated even where a guard had kept it from being.
  [[nodiscard]] bool can_move_out(const Expr& expr) const {
    if (!found_.is_guarded) return true;
    const auto stays_inside = [&](const Expr& access) {
      const std::vector<Expr>& shape = access->buffer->shape;
      for (size_t i = 0; i < shape.size(); ++i) {
        const auto runs_along_it = [&](const Axis& axis) {
          return is_part_of(axis, shape[i]) && simplify(axis.origin + axis.index) == access[i];
        };
        if (!access[i]->range.within(0, shape[i]->range.lowest - 1) && std::ranges::none_of(sum_.axes, runs_along_it))
          return false;
      }
      return true;
    };
    return !contains(expr, Op::Checked) && !contains(expr, Op::Reduce) &&
           std::ranges::all_of(collect(expr, Op::Load), stays_inside);
  }

  [[nodiscard]] Expr product(const Expr& a, const Expr& b) const {
    if (!a || !b) return {};
    if (a == one_ || b == one_) return a == one_ ? b : a;
    return a * b;
  }

  /// A guess, which the comparison of the scores then confirms.
  bool pair_axes(const Expr& term) {
    const TileOp& top = source_.top;
    ExprSet taken;
    for (const Axis& axis : top.axes) {
      const auto is_twin = [&](const Axis& own) {
        return own.kind == axis.kind && own.extent == axis.extent && !taken.contains(own.index) &&
               (axis.kind == AxisKind::Reduce || moves_alike(top.target, axis.index, term, own.index) ||
                moves_alike(top.value, axis.index, term, own.index));
      };
      const auto twin = std::ranges::find_if(sum_.axes, is_twin);
      if (twin == sum_.axes.end() && axis.largest_extent() > 1) return false;
      found_.axes[axis.index] = twin == sum_.axes.end() ? index_constant(0) : twin->index;
      taken.insert(found_.axes[axis.index]);
    }
    return true;
  }

  [[nodiscard]] Expr at_sum(const Expr& expr, const ExprMap<Expr>& facts) const {
    return substitute_and_simplify(substitute_and_simplify(expr, found_.axes), facts);
  }

  /// The term without its late factors, where `facts` hold.
  Expr strip(const Expr& term, const ExprMap<Expr>& facts) {
    if (!is_late(term)) return term;
    if (!uses(term, index_)) {
      found_.scale = product(found_.scale, term);
      return one_;
    }
    if (term.op() == Op::Mul) {
      const Expr left = strip(term[0], facts);
      return product(left, strip(term[1], facts));
    }
    if (term.op() == Op::Div && !uses(term[1], index_)) {
      found_.scale = call(Op::Div, {found_.scale, term[1]});
      return strip(term[0], facts);
    }
    if (term.op() == Op::Select && !is_late(term[0])) return strip_guarded(term, facts);
    if (term.op() != Op::Exp || found_.exponent) return {};
    found_.exponent = find_score(term[0], facts);
    return found_.exponent ? source_.group.weight : Expr();
  }

  Expr strip_guarded(const Expr& choice, ExprMap<Expr> facts) {
    const Expr zero = integer_constant(choice.type(), 0);
    const bool when = choice[2] == zero;
    if (choice[when ? 2 : 1] != zero) return {};
    found_.is_guarded = true;
    assume(choice[0], when, facts);
    Expr kept = strip(choice[when ? 1 : 2], facts);
    if (!kept) return {};
    ExprMap<Expr> otherwise;
    assume(choice[0], !when, otherwise);
    if (kept == source_.group.weight && is_minus_infinity(at_sum(source_.spelt_score, otherwise))) return kept;
    return when ? select(choice[0], kept, zero) : select(choice[0], zero, kept);
  }

  /// `exponent` with the group's variable for the score, if it rises with the score at a constant rate.
  [[nodiscard]] Expr find_score(const Expr& exponent, const ExprMap<Expr>& facts) const {
    if (substitute_and_simplify(exponent, facts) == at_sum(source_.top.value, facts)) return source_.group.score;
    const Op op = exponent.op();
    if (op != Op::Add && op != Op::Sub && op != Op::Mul && op != Op::Div) return {};
    const size_t side = uses(exponent[0], index_) ? 0 : 1;
    const Expr& other = exponent[1 - side];
    const bool is_shift = op == Op::Add || op == Op::Sub;
    if (uses(other, index_) || (side == 1 && (op == Op::Sub || op == Op::Div)) ||
        (!is_shift && !is_positive_constant(other))) {
      return {};
    }
    const Expr inner = find_score(exponent[side], facts);
    if (!inner) return {};
    return side == 0 ? call(op, {inner, other}) : call(op, {other, inner});
  }

  const WeightSource& source_;
  const TileOp& sum_;
  Var index_;
  Expr one_;
  WeightedSum found_;
};

}  // namespace

std::optional<WeightedSum> match_weighted_sum(const WeightSource& source, const TileOp& sum, const Expr& term) {
  return Matcher(source, sum).match(term);
}

Expr temper_of(const Expr& exponent, const Var& score) {
  if (exponent == score) return score;
  const size_t side = uses(exponent[0], score) ? 0 : 1;
  Expr inner = temper_of(exponent[side], score);
  if (exponent.op() == Op::Add || exponent.op() == Op::Sub) return inner;
  return call(exponent.op(), {inner, exponent[1 - side]});
}

}  // namespace tw
