#include "gradient/inversion.h"

#include <algorithm>
#include <array>

#include "expr/factor_type.h"
#include "expr/simplify.h"
#include "gradient/affine.h"

namespace tw::gradient {
namespace {

Expr quotient(const Expr& a, const Expr& b) { return simplify(call(Op::FloorDiv, {a, b})); }
Expr remainder(const Expr& a, const Expr& b) { return simplify(call(Op::Mod, {a, b})); }
Expr count_of_blocks(const Expr& extent, const Expr& block) { return quotient(extent + block - 1, block); }

Expr sum_over(const Level& level, const Expr& term, const SumStyle& style) {
  return with_factor_type(reduce(ReduceKind::Sum, level.index, level.begin, level.end, term), style.factor_type);
}

/// A product as the factors that vary in a nest, and the rest.
class Factors {
 public:
  Factors(const Expr& product, const Nest& nest) : nest_(nest) { inner_ = keep_varying(product, false); }

  [[nodiscard]] const Expr& varying() const { return inner_; }
  [[nodiscard]] Expr times_the_rest(Expr total) const {
    for (const auto& [op, factor] : outer_) total = op == Op::Neg ? call(op, {total}) : call(op, {total, factor});
    return total;
  }

 private:
  Expr keep_varying(const Expr& expr, bool divides) {
    const Op op = expr.op();
    if (op == Op::Neg) {
      outer_.emplace_back(op, Expr());
      return keep_varying(expr[0], divides);
    }
    if ((op != Op::Mul && op != Op::Div) || !uses_an_index(expr, nest_)) return expr;
    const bool second_divides = divides != (op == Op::Div);
    if (!uses_an_index(expr[1], nest_)) {
      outer_.emplace_back(second_divides ? Op::Div : Op::Mul, expr[1]);
      return keep_varying(expr[0], divides);
    }
    if (op == Op::Mul && !uses_an_index(expr[0], nest_)) {
      outer_.emplace_back(divides ? Op::Div : Op::Mul, expr[0]);
      return keep_varying(expr[1], divides);
    }
    const Expr first = keep_varying(expr[0], divides);
    return call(op, {first, keep_varying(expr[1], second_divides)});
  }

  const Nest& nest_;
  Expr inner_;
  std::vector<std::pair<Op, Expr>> outer_;
};

class Inverter {
 public:
  Inverter(const Accumulation& addition, const Nest& target, const SumStyle& style)
      : style_(style), target_(target), term_(addition.term) {
    for (const Level& level : addition.nest) {
      if (level.guard) {
        conditions_.push_back(level.guard);
      } else {
        open_.push_back(level);
      }
    }
    for (size_t dimension = 0; dimension < target.size(); ++dimension) {
      equations_.push_back({target[dimension].index, addition.subscripts[dimension], target[dimension].end});
      places_.push_back(target[dimension].index);
    }
  }

  std::optional<Gather> run() {
    const auto is_loaded = [](const Equation& each) {
      return contains(each.subscript, Op::Load) || contains(each.subscript, Op::Reduce);
    };
    if (std::ranges::any_of(equations_, is_loaded)) return std::nullopt;
    start_ranges_at_zero();
    while (split_a_divided_index()) {
    }
    while (!equations_.empty()) {
      // The plainest first, which leaves the others fewer unknowns.
      const auto next =
          std::ranges::min_element(equations_, {}, [](const Equation& each) { return each.subscript->tree_size; });
      const Equation equation = std::move(*next);
      equations_.erase(next);
      if (!solve(equation)) return std::nullopt;
    }
    return finish();
  }

 private:
  /// `known`, which is in the target's indices, equals `subscript`, which is in the open ones.
  struct Equation {
    Expr known;
    Expr subscript;
    Expr extent;  // of the dimension that it came from
  };

  Nest::iterator level_of(const Var& index) { return std::ranges::find(open_, index, &Level::index); }

  bool is_box_side(const Level& level) const {
    return is_zero(level.begin) && is_rectangular(level, open_) && is_rectangular(level, target_);
  }

  void replace(const ExprMap<Expr>& values) {
    const auto change = [&](Expr& expr) { expr = substitute_and_simplify(expr, values); };
    for (Level& level : open_) {
      change(level.begin);
      change(level.end);
    }
    for (Equation& equation : equations_) change(equation.subscript);
    std::ranges::for_each(bounds_, change);
    std::ranges::for_each(conditions_, change);
    change(term_);
  }

  /// Also turns a window that slides with an outer index into a box.
  void start_ranges_at_zero() {
    for (Level& level : open_) {
      const Level box{make_count(level.index->name), index_constant(0), simplify(level.end - level.begin)};
      if (!is_rectangular(box, open_) || contains(level.begin, Op::Load)) continue;
      const ExprMap<Expr> shift = {{level.index, box.index + level.begin}};
      level = box;
      replace(shift);
    }
  }

  /// Whether `divisor` may be taken as 1 or more. If it is an extent, then at 0 there is nothing to compute.
  bool assume_positive(const Stride& divisor) {
    for (const Expr& factor : divisor.factors) {
      const auto is_extent = [&](const Level& level) { return is_zero(level.begin) && level.end == factor; };
      if (std::ranges::any_of(target_, is_extent) || std::ranges::any_of(open_, is_extent)) continue;
      if (factor.op() != Op::Var) return false;
      requirements_.push_back({factor->name + "_must_be_positive", factor - 1});
    }
    return divisor.number > 0;
  }

  /// Puts `high * block + low` in the place of an open index, and returns that.
  Expr split(const Var& index, const Expr& block) {
    const auto level = level_of(index);
    const Expr extent = level->end;
    const Var high = make_count(index->name);
    const Var low = make_count(index->name + "_phase");
    const Expr whole = high * block + low;
    const std::optional<Stride> blocks = exact_quotient(stride_of(extent), stride_of(block));
    *level = {high, index_constant(0), blocks ? to_expr(*blocks) : count_of_blocks(extent, block)};
    open_.insert(level + 1, {low, index_constant(0), block});
    if (!blocks) bounds_.push_back(less(whole, extent));
    replace({{call(Op::FloorDiv, {index, block}), high}, {call(Op::Mod, {index, block}), low}, {index, whole}});
    return whole;
  }

  bool split_a_divided_index() {
    for (const Equation& equation : equations_) {
      for (const Op op : {Op::FloorDiv, Op::Mod}) {
        for (const Expr& division : collect(equation.subscript, op)) {
          const auto level = level_of(division[0]);
          if (level == open_.end() || !is_box_side(*level) || uses_an_index(division[1], open_)) continue;
          // A remainder that is divided again would be split for ever.
          if (level->end == division[1] || !assume_positive(stride_of(division[1]))) continue;
          split(division[0], division[1]);
          return true;
        }
      }
    }
    return false;
  }

  /// Gives an open index its value, where that is in range.
  bool bind(const Var& index, const Expr& value, bool is_in_range = false) {
    const Level level = *level_of(index);
    // A window that is cut off at the ends would become a search of the whole range, as would loaded bounds.
    for (const Op op : {Op::Load, Op::Reduce, Op::Min, Op::Max}) {
      if (!is_box_side(level) && (contains(level.begin, op) || contains(level.end, op))) return false;
    }
    const auto depends = [&](const Level& other) { return uses(other.begin, index) || uses(other.end, index); };
    if (uses_an_index(value, open_) && std::ranges::any_of(open_, depends)) return false;
    open_.erase(level_of(index));
    const auto same = std::ranges::find(target_, value, &Level::index);
    if (!is_in_range) {
      bounds_.push_back(less_equal(level.begin, value));
      if (same == target_.end() || same->end != level.end) bounds_.push_back(less(value, level.end));
    }
    replace({{index, value}});
    return true;
  }

  bool solve(const Equation& equation) {
    const std::optional<AffineForm> form = affine_form(equation.subscript, open_, target_);
    if (!form) return false;
    const Expr known = simplify(equation.known - form->rest);
    if (form->terms.empty()) {
      bounds_.push_back(equal(equation.known, form->rest));
      return true;
    }
    if (const AffineForm::Term* digit = find_last_digit(*form)) return solve_digit(equation, *form, *digit);
    const AffineForm::Term& main = *std::ranges::max_element(
        form->terms, {}, [&](const AffineForm::Term& term) { return length_rank(term.index, equation.extent); });
    Stride step = main.stride;
    step.number = std::abs(step.number);
    if (!assume_positive(step)) return false;
    if (const AffineForm::Term* tap = find_tap(*form, main)) {
      const Var index = tap->index;
      const Expr subscript = substitute_and_simplify(equation.subscript, {{index, split(index, to_expr(step))}});
      return solve({equation.known, subscript, equation.extent});
    }
    Expr multiple = known;
    for (const auto& [index, stride] : form->terms) {
      if (index != main.index) multiple = multiple - index * to_expr(stride);
    }
    multiple = simplify(main.stride.number < 0 ? call(Op::Neg, {multiple}) : multiple);
    if (step.is(1)) return bind(main.index, multiple);
    bounds_.push_back(equal(remainder(multiple, to_expr(step)), index_constant(0)));
    return bind(main.index, quotient(multiple, to_expr(step)));
  }

  /// The longest index is the one to solve for, since the others are summed over. Sizes are not known, so it is
  /// taken to be one whose extent shares a size with the dimension's, and else the outermost.
  std::tuple<bool, bool, int64_t, int64_t> length_rank(const Var& index, const Expr& extent) {
    const auto level = level_of(index);
    const bool is_related =
        std::ranges::any_of(free_vars(extent), [&](const Var& size) { return uses(level->end, size); });
    return {is_related, level->end.op() != Op::Const, as_integer(level->end).value_or(0), open_.begin() - level};
  }

  /// Whether `term` has the stride 1, and the strides of all the others are multiples of `block`.
  bool is_alone_below(const AffineForm& form, const AffineForm::Term& term, const Stride& block) {
    return form.terms.size() > 1 && term.stride.is(1) && is_box_side(*level_of(term.index)) &&
           std::ranges::all_of(form.terms, [&](const AffineForm::Term& other) {
             return &other == &term || exact_quotient(other.stride, block);
           });
  }

  /// The `j` of `i * N + j`, with `j < N`.
  const AffineForm::Term* find_last_digit(const AffineForm& form) {
    for (const AffineForm::Term& term : form.terms) {
      if (is_alone_below(form, term, stride_of(level_of(term.index)->end))) return &term;
    }
    return nullptr;
  }

  /// The `r` of `p * STRIDE + r`, only every STRIDE-th value of which reaches a given element.
  const AffineForm::Term* find_tap(const AffineForm& form, const AffineForm::Term& main) {
    for (const AffineForm::Term& term : form.terms) {
      if (!main.stride.is(1) && is_alone_below(form, term, main.stride)) return &term;
    }
    return nullptr;
  }

  bool solve_digit(const Equation& equation, const AffineForm& form, const AffineForm::Term& digit) {
    const Expr base = level_of(digit.index)->end;
    Expr others = index_constant(0);
    for (const auto& [index, stride] : form.terms) {
      const std::optional<Stride> reduced = exact_quotient(stride, stride_of(base));
      if (index != digit.index && reduced) others = others + index * to_expr(*reduced);
    }
    const Expr known = simplify(equation.known - form.rest);
    Expr high = quotient(known, base);
    Expr low = remainder(known, base);
    // In a contraction each index must belong to one factor, so the two digits become dimensions.
    const auto dimension = std::ranges::find(target_, equation.known, &Level::index);
    if (style_.is_product && dimension != target_.end() && form.rest->range.highest <= 0 &&
        !uses_an_index(form.rest, target_)) {
      const auto place = places_.begin() + (dimension - target_.begin());
      const Expr whole = *place - form.rest;
      *place = quotient(whole, base);
      places_.insert(place + 1, remainder(whole, base));
      high = make_count(equation.known->name);
      low = make_count(equation.known->name + "_phase");
      *dimension = {high, index_constant(0), count_of_blocks(dimension->end - form.rest, base)};
      target_.insert(dimension + 1, {low, index_constant(0), base});
      has_phases_ = true;
    }
    if (base.op() != Op::Const) bounds_.push_back(less(index_constant(0), base));
    equations_.push_back({high, simplify(others), equation.extent});
    return bind(digit.index, low, true);
  }

  /// Pads each factor with zeros of its own. A guard around a product whose factors both need one is no contraction.
  void pad_factors() {
    if (term_.op() != Op::Mul ||
        std::ranges::any_of(conditions_, [](const Expr& each) { return contains(each, Op::Load); })) {
      return;
    }
    const auto concerns = [&](const Expr& guard, const Expr& factor) {
      return std::ranges::all_of(free_vars(guard), [&](const Var& var) {
        return uses(factor, var) || !(uses_an_index(var, open_) || uses_an_index(var, target_));
      });
    };
    std::array<std::vector<Expr>, 2> guards;
    std::erase_if(bounds_, [&](const Expr& guard) {
      const size_t side = concerns(guard, term_[0]) ? 0 : 1;
      if (!concerns(guard, term_[side]) || concerns(guard, term_[1 - side])) return false;
      guards.at(side).push_back(guard);
      return true;
    });
    term_ = guarded(guards[0], term_[0]) * guarded(guards[1], term_[1]);
  }

  std::optional<Gather> finish() {
    if (has_phases_) pad_factors();
    std::vector<Expr> outer;
    std::vector<Expr> inner;
    for (const std::vector<Expr>* guards : {&bounds_, &conditions_}) {
      for (const Expr& written : *guards) {
        const Expr guard = simplify(written);
        if (is_integer_constant(guard, 1)) continue;
        const bool must_wait = uses_an_index(guard, open_) || (contains(guard, Op::Load) && !inner.empty());
        (must_wait ? inner : outer).push_back(guard);
      }
    }
    const auto has_loaded_bound = [](const Level& level) { return contains(level.end - level.begin, Op::Load); };
    // The guard may be what keeps that load in range.
    if (!inner.empty() && std::ranges::any_of(open_, has_loaded_bound)) return std::nullopt;
    const bool is_box = std::ranges::all_of(open_, [&](const Level& level) { return is_box_side(level); });
    // A factor outside a sum of nothing could turn its 0 into NaN.
    const Nest none;
    const Factors factors(term_, inner.empty() && is_box ? open_ : none);
    Expr value = guarded(inner, factors.varying());
    for (size_t position = open_.size(); position-- > 0;) value = sum_over(open_[position], value, style_);
    Gather gather{.value = simplify(guarded(outer, factors.times_the_rest(value))),
                  .requirements = std::move(requirements_),
                  .covers_target = outer.empty() && inner.empty() && is_box};
    if (has_phases_) move_to_phases(gather);
    return gather;
  }

  void move_to_phases(Gather& gather) const {
    Step step{.value = gather.value};
    std::vector<Expr> shape;
    for (const Level& level : target_) {
      step.indices.push_back(level.index);
      shape.push_back(level.end);
    }
    step.tensor = make_tensor("Phases", step.value.type(), shape);
    std::vector<Expr> has_room;
    for (size_t dimension = 0; dimension < shape.size(); ++dimension) {
      const bool is_phase = places_[dimension].op() == Op::Mod && shape[dimension].op() != Op::Const;
      if (is_phase) has_room.push_back(less(index_constant(0), shape[dimension]));
    }
    gather.value = guarded(has_room, load(step.tensor, places_));
    gather.phases = std::move(step);
  }

  const SumStyle& style_;
  Nest target_;
  std::vector<Expr> places_;  // the subscripts of `target_`'s dimensions, in the indices that the caller gave
  bool has_phases_ = false;
  Nest open_;  // the indices not yet solved for
  std::vector<Equation> equations_;
  std::vector<Expr> bounds_;      // guards that solving has added. They read nothing, so they can go first
  std::vector<Expr> conditions_;  // guards that were written
  Expr term_;
  std::vector<Requirement> requirements_;
};

}  // namespace

std::optional<Gather> invert(const Accumulation& addition, const Nest& target, const SumStyle& style) {
  return Inverter(addition, target, style).run();
}

Accumulation with_inner_sums(Accumulation addition, const SumStyle& style) {
  Nest& nest = addition.nest;
  for (size_t position = nest.size(); position-- > 0;) {
    const Level level = nest[position];
    if (level.guard) continue;
    const auto has_it = [&](const Expr& expr) { return expr && uses(expr, level.index); };
    const auto needs_it = [&](const Level& other) {
      return has_it(other.begin) || has_it(other.end) || has_it(other.guard);
    };
    if (std::ranges::any_of(addition.subscripts, has_it) || std::ranges::any_of(nest, needs_it)) continue;
    addition.term = sum_over(level, addition.term, style);
    // An empty range kept the subscripts from being evaluated.
    nest[position] = {.guard = simplify(less(level.begin, level.end))};
  }
  std::erase_if(nest, [](const Level& level) { return level.guard && is_integer_constant(level.guard, 1); });
  return addition;
}

}  // namespace tw::gradient
