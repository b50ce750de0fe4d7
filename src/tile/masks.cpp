#include "tile/masks.h"

#include <algorithm>
#include <cmath>

#include "expr/linear.h"
#include "expr/simplify.h"
#include "tile/access.h"

namespace tw {
namespace {

/// The search below does not remember shared parts.
constexpr int64_t kLargestSearchedTree = 4000;
/// Sums and products of a few such numbers cannot wrap.
constexpr int64_t kLargestBound = int64_t{1} << 40;
constexpr int64_t kLargestDivisor = int64_t{1} << 20;

using Stretches = std::vector<Stretch>;

bool is_finite_constant(const Expr& expr) {
  return expr.op() == Op::Const && is_float(expr.type()) && std::isfinite(expr->value.real());
}

bool is_small(const Expr& expr) { return expr->range.within(-kLargestBound, kLargestBound); }

std::optional<int64_t> divisor_in(const Expr& expr) {
  const std::optional<int64_t> divisor = expr.op() == Op::FloorDiv ? as_integer(expr[1]) : std::nullopt;
  return divisor > 0 && divisor <= kLargestDivisor && is_small(expr[0]) ? divisor : std::nullopt;
}

/// Every answer may hold more points than it needs to, and never fewer.
class MaskSolver {
 public:
  MaskSolver(const TileOp& op, const Axis& along)
      : op_(op), index_(along.index), whole_{.begin = index_constant(0), .end = along.extent} {}

  [[nodiscard]] Stretches visible(const Expr& score) const {
    if (is_minus_infinity(score)) return {};
    const Op op = score.op();
    if (op == Op::Cast && is_float(score[0].type())) return visible(score[0]);
    if (op == Op::Select) {
      Stretches then = visible(score[1]);
      const Stretches otherwise = visible(score[2]);
      if (is_whole(then) && is_whole(otherwise)) return then;
      return unite(intersect(then, solve(score[0], true)), intersect(otherwise, solve(score[0], false)));
    }
    // Anything but a constant might be NaN or infinite, and would then show through the mask.
    const auto keeps_mask = op == Op::Mul || op == Op::Div ? is_positive_constant : is_finite_constant;
    if (op >= Op::Add && op <= Op::Div && keeps_mask(score[1])) return visible(score[0]);
    if ((op == Op::Add || op == Op::Mul) && keeps_mask(score[0])) return visible(score[1]);
    return {whole_};
  }

  [[nodiscard]] const Stretch& whole() const { return whole_; }

 private:
  [[nodiscard]] bool is_whole(const Stretches& stretches) const {
    return std::ranges::any_of(
        stretches, [&](const Stretch& part) { return part.begin == whole_.begin && part.end == whole_.end; });
  }

  [[nodiscard]] Stretches unite(Stretches all, const Stretches& more) const {
    all.insert(all.end(), more.begin(), more.end());
    if (is_whole(all)) return {whole_};
    for (; all.size() > 2; all.pop_back()) {
      all[1] = {.begin = simplify(minimum(all[1].begin, all.back().begin)),
                .end = simplify(maximum(all[1].end, all.back().end))};
    }
    return all;
  }

  [[nodiscard]] Stretches intersect(const Stretches& some, const Stretches& others) const {
    Stretches common;
    for (const Stretch& a : some) {
      for (const Stretch& b : others)
        common.push_back({.begin = simplify(maximum(a.begin, b.begin)), .end = simplify(minimum(a.end, b.end))});
    }
    return unite(std::move(common), {});
  }

  /// Where `condition` may have the value `truth`.
  [[nodiscard]] Stretches solve(const Expr& condition, bool truth) const {
    const Op op = condition.op();
    if (op == Op::Const) return is_integer_constant(condition, truth ? 1 : 0) ? Stretches{whole_} : Stretches{};
    if (op == Op::Not) return solve(condition[0], !truth);
    if (op == Op::And || op == Op::Or) {
      const Stretches left = solve(condition[0], truth);
      const Stretches right = solve(condition[1], truth);
      return (op == Op::And) == truth ? intersect(left, right) : unite(left, right);
    }
    if (op == Op::Select && is_integer_constant(condition[2], 0)) return solve(both(condition[0], condition[1]), truth);
    if (op == Op::Select && is_integer_constant(condition[1], 1))
      return solve(either(condition[0], condition[2]), truth);
    if (!is_comparison(op) || condition[0].type() != ScalarType::I64) return {whole_};
    const Expr excess = near(condition[1], condition[0]) - near(condition[0], condition[1]);
    const Expr shortfall = index_constant(0) - excess;
    if (op == Op::Le) return at_least_zero(truth ? excess : shortfall - 1);
    if (op == Op::Lt) return at_least_zero(truth ? excess - 1 : shortfall);
    return (op == Op::Eq) == truth ? intersect(at_least_zero(excess), at_least_zero(shortfall)) : Stretches{whole_};
  }

  /// A value that compares with `other` as `side` does, and is small if `other` is.
  static Expr near(const Expr& side, const Expr& other) {
    if (is_small(side) || !is_small(other)) return side;
    return minimum(maximum(side, index_constant(other->range.lowest - 1)), index_constant(other->range.highest + 1));
  }

  [[nodiscard]] Stretches at_least_zero(const Expr& slack) const {
    LinearForm rest = linear_form(slack);
    const auto moves = [&](const LinearForm::Term& term) { return uses(term.atom, index_); };
    const auto is_tame = [](const LinearForm::Term& term) {
      return is_small(term.atom) && std::abs(term.coefficient) <= kLargestDivisor;
    };
    if (!is_small(slack) || !std::ranges::all_of(rest.terms, is_tame) || std::ranges::count_if(rest.terms, moves) != 1)
      return {whole_};
    const auto [atom, rate] = *std::ranges::find_if(rest.terms, moves);
    std::erase_if(rest.terms, moves);
    const Expr most = extreme(to_expr(rest), true);
    if (const std::optional<int64_t> divisor = divisor_in(atom); divisor && std::abs(rate) == 1)
      return at_least_zero(most * *divisor + atom[0] * rate + (rate < 0 ? *divisor - 1 : 0));
    if (atom != index_) return {whole_};
    const Expr edge = rate > 0 ? whole_.begin - floor_div(most, rate) : floor_div(most, -rate) + 1;
    const Expr inside = simplify(minimum(maximum(edge, whole_.begin), whole_.end));
    return {rate > 0 ? Stretch{.begin = inside, .end = whole_.end} : Stretch{.begin = whole_.begin, .end = inside}};
  }

  /// Whether `expr` is the same at every point, and can be worked out before the operation runs.
  [[nodiscard]] bool is_known_ahead(const Expr& expr) const {
    const auto is_given = [](const Expr& access) { return access->buffer->role == BufferRole::Input; };
    return std::ranges::none_of(op_.axes, [&](const Axis& axis) { return uses(expr, axis.index); }) &&
           !contains(expr, Op::Reduce) && is_safe_without_guards(expr) &&
           std::ranges::all_of(collect(expr, Op::Load), is_given);
  }

  /// A bound on `expr` over all the points of the operation.
  [[nodiscard]] Expr extreme(const Expr& expr, bool highest) const {
    const LinearForm form = linear_form(expr);
    Expr bound = index_constant(form.constant);
    for (const auto& [atom, coefficient] : form.terms)
      bound = bound + extreme_atom(atom, (coefficient > 0) == highest) * coefficient;
    return simplify(bound);
  }

  [[nodiscard]] Expr extreme_atom(const Expr& atom, bool highest) const {
    if (is_known_ahead(atom)) return atom;
    const auto axis = std::ranges::find(op_.axes, atom, &Axis::index);
    if (axis != op_.axes.end()) return highest ? axis->extent - 1 : index_constant(0);
    if (const std::optional<int64_t> divisor = divisor_in(atom)) return floor_div(extreme(atom[0], highest), *divisor);
    if ((atom.op() == Op::Min || atom.op() == Op::Max) && is_small(atom[0]) && is_small(atom[1]))
      return call(atom.op(), {extreme(atom[0], highest), extreme(atom[1], highest)});
    return index_constant(highest ? atom->range.highest : atom->range.lowest);
  }

  const TileOp& op_;
  Var index_;
  Stretch whole_;
};

}  // namespace

bool is_minus_infinity(const Expr& expr) {
  return expr.op() == Op::Const && is_float(expr.type()) && std::isinf(expr->value.real()) && expr->value.real() < 0;
}

bool is_positive_constant(const Expr& expr) { return is_finite_constant(expr) && expr->value.real() > 0; }

std::vector<Stretch> unmasked_stretches(const TileOp& op, const Axis& along, const Expr& score) {
  const MaskSolver solver(op, along);
  const Stretches stretches = score->tree_size <= kLargestSearchedTree ? solver.visible(score) : Stretches{};
  return stretches.empty() ? Stretches{solver.whole()} : stretches;
}

}  // namespace tw
