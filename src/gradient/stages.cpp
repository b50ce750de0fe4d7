#include "gradient/stages.h"

#include <algorithm>

#include "expr/simplify.h"

namespace tw::gradient {
namespace {

/// The text of a derivative can grow with the cube of this.
constexpr int64_t kLargestStageTree = 150;

size_t count_indices(const Expr& expr, const Nest& nest) {
  return static_cast<size_t>(
      std::ranges::count_if(nest, [&](const Level& level) { return level.index && uses(expr, level.index); }));
}

/// Whether every subscript is an index that runs over exactly its dimension, and so needs no guard.
bool is_plainly_in_range(const Expr& expr, Nest nest) {
  for (const Expr& reduction : collect(expr, Op::Reduce)) nest.push_back({reduction[0], reduction[1], reduction[2]});
  for (const Expr& element : collect(expr, Op::Load)) {
    for (size_t dimension = 0; dimension < element->operands.size(); ++dimension) {
      const auto level = std::ranges::find(nest, element[dimension], &Level::index);
      if (level == nest.end() || !is_zero(level->begin) || level->end != element->buffer->shape[dimension])
        return false;
    }
  }
  return true;
}

/// The guards under which `value` can be computed away from its place, if there are any such.
std::optional<std::vector<Expr>> guards_to_keep(const Expr& value, const Nest& nest) {
  Nest unused;
  std::ranges::copy_if(nest, std::back_inserter(unused),
                       [&](const Level& level) { return level.index && !uses(value, level.index); });
  std::vector<Expr> guards;
  const bool is_safe = is_plainly_in_range(value, nest);
  for (const Level& level : nest) {
    if (level.guard) {
      if (!is_safe || (!uses_an_index(level.guard, unused) && is_plainly_in_range(level.guard, nest))) {
        guards.push_back(level.guard);
      }
    } else if (!is_safe && !uses(value, level.index)) {
      // An empty range is a guard too.
      if (!is_rectangular(level, nest)) return std::nullopt;
      guards.push_back(less(level.begin, level.end));
    }
  }
  return guards;
}

class Splitter {
 public:
  Steps run(const Steps& steps) {
    for (Step step : steps) {
      name_ = step.tensor->name;
      whole_ = uncast(step.value);
      step.value = split(step.value, nest_of(step));
      whole_ = {};
      for (Accumulation& addition : step.additions) addition.term = split(addition.term, addition.nest);
      steps_.push_back(std::move(step));
    }
    return std::move(steps_);
  }

 private:
  Expr split(const Expr& expr, const Nest& nest) {
    ExprMap<Expr> done;
    return split(expr, nest, done);
  }

  Expr split(const Expr& expr, const Nest& nest, ExprMap<Expr>& done) {
    if (!contains(expr, Op::Load)) return expr;
    if (const auto found = done.find(expr); found != done.end()) return found->second;
    Expr result = expr.op() == Op::Reduce ? split_reduction(expr, nest) : split_operands(expr, nest, done);
    const bool is_long = result->tree_size > kLargestStageTree && is_float(expr.type()) && !is_half(expr.type());
    if (expr != whole_ && expr.op() == Op::Reduce) {
      result = stager_.store(name_ + "_" + std::string(name_of(expr->reduction)), result, nest);
    } else if (expr != whole_ && is_long) {
      result = stager_.store(name_ + "_part", result, nest);
    }
    return done[expr] = result;
  }

  Expr split_reduction(const Expr& expr, Nest nest) {
    nest.push_back({expr[0], expr[1], expr[2]});
    const Expr& body = expr[3];
    const bool goes_on = body.op() == Op::Reduce && body->reduction == expr->reduction;
    return with_operands(expr, {expr[0], expr[1], expr[2], goes_on ? split_reduction(body, nest) : split(body, nest)});
  }

  [[nodiscard]] bool divides_by_a_shared_total(const Expr& expr, const Nest& nest) const {
    if (expr.op() != Op::Div || count_indices(expr[1], nest) == count_indices(expr, nest)) return false;
    if (expr[1].op() != Op::Load) return expr[1].op() == Op::Reduce;
    const auto step = std::ranges::find(steps_, expr[1]->buffer, &Step::tensor);
    return step != steps_.end() && step->value.op() == Op::Reduce;
  }

  Expr split_operands(const Expr& expr, const Nest& nest, ExprMap<Expr>& done) {
    if (expr.op() == Op::Select) {
      const Expr condition = split(expr[0], nest, done);
      const Expr if_true = split(expr[1], with_guard(nest, condition));
      return select(condition, if_true, split(expr[2], with_guard(nest, negation(condition))));
    }
    if (divides_by_a_shared_total(expr, nest)) {
      // The compiler would do so too, but not once the total is a result that is saved.
      return split(expr[0] * call(Op::Div, {real_constant(expr.type(), 1), expr[1]}), nest, done);
    }
    std::vector<Expr> operands;
    for (const Expr& written : expr->operands) {
      const Expr operand = split(written, nest, done);
      const bool is_computed = is_float(operand.type()) && contains(operand, Op::Load) && !is_move(operand);
      const bool is_broadcast = is_computed && count_indices(operand, nest) < count_indices(expr, nest);
      operands.push_back(
          is_broadcast && is_small_to_store(operand, nest) ? stager_.store(name_ + "_part", operand, nest) : operand);
    }
    return with_operands(expr, std::move(operands));
  }

  Steps steps_;
  Stager stager_{steps_};
  std::string name_;
  Expr whole_;  // has its tensor already
};

}  // namespace

Expr Stager::store(const std::string& name, const Expr& value, const Nest& nest) {
  const std::optional<std::vector<Expr>> guards = guards_to_keep(value, nest);
  if (!guards) return value;
  const Expr whole = guarded(*guards, value);
  if (const auto found = elements_.find(whole); found != elements_.end()) return found->second;
  Step step;
  std::vector<Expr> shape;
  std::vector<Expr> subscripts;
  ExprMap<Expr> shifts;
  for (const Level& level : nest) {
    if (!level.index || !uses(whole, level.index)) continue;
    if (!is_rectangular(level, nest)) return value;
    const Expr extent = simplify(level.end - level.begin);
    const bool is_a_dimension = std::ranges::any_of(
        steps_, [&](const Step& other) { return std::ranges::count(other.tensor->shape, extent) > 0; });
    shape.push_back(is_a_dimension || extent->range.lowest >= 0 ? extent : maximum(extent, index_constant(0)));
    subscripts.push_back(simplify(level.index - level.begin));
    step.indices.push_back(is_zero(level.begin) ? level.index : make_count(level.index->name));
    shifts[level.index] = step.indices.back() + level.begin;
  }
  step.value = substitute_and_simplify(whole, shifts);
  step.tensor = make_tensor(name, value.type(), std::move(shape));
  steps_.push_back(step);
  return elements_[whole] = load(step.tensor, std::move(subscripts));
}

Steps split_into_stages(const Steps& steps) { return Splitter().run(steps); }

bool is_small_to_store(const Expr& expr, const Nest& nest) {
  const size_t count = count_indices(expr, nest);
  return std::ranges::any_of(collect(expr, Op::Load),
                             [&](const Expr& element) { return count_indices(element, nest) == count; });
}

}  // namespace tw::gradient
