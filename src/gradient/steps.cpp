#include "gradient/steps.h"

#include <algorithm>

namespace tw::gradient {

Var make_count(std::string name) {
  // Far past any memory, and small enough for sums of counts to be known not to wrap.
  constexpr int64_t kLargestCount = int64_t{1} << 52;
  return make_var(std::move(name), ScalarType::I64, {0, kLargestCount});
}

Buffer make_tensor(std::string name, ScalarType type, std::vector<Expr> shape) {
  return make_buffer({.name = std::move(name), .type = type, .shape = std::move(shape)});
}

Expr zero_of(ScalarType type) { return integer_constant(type, 0); }

bool is_zero(const Expr& expr) { return expr == zero_of(expr.type()); }

Nest nest_of(const Step& step) {
  Nest nest;
  for (size_t dimension = 0; dimension < step.indices.size(); ++dimension) {
    nest.push_back({step.indices[dimension], index_constant(0), step.tensor->shape[dimension]});
  }
  return nest;
}

Nest with_guard(Nest nest, Expr guard) {
  nest.push_back({.guard = std::move(guard)});
  return nest;
}

bool uses_an_index(const Expr& expr, const Nest& nest) {
  return std::ranges::any_of(nest, [&](const Level& level) { return level.index && uses(expr, level.index); });
}

bool is_rectangular(const Level& level, const Nest& nest) {
  const auto is_fixed = [&](const Expr& bound) {
    return !contains(bound, Op::Load) && !contains(bound, Op::Reduce) && !uses_an_index(bound, nest);
  };
  return is_fixed(level.begin) && is_fixed(level.end);
}

Expr guarded(std::span<const Expr> guards, const Expr& value) {
  Expr all;
  for (const Expr& guard : guards) all = all ? select(all, guard, bool_constant(false)) : guard;
  return all ? select(all, value, zero_of(value.type())) : value;
}

const Expr& uncast(const Expr& expr) { return expr.op() == Op::Cast ? uncast(expr[0]) : expr; }

bool is_move(const Expr& expr) {
  const Expr& inner = uncast(expr);
  if (inner.op() == Op::Select) return is_move(inner[1]) && is_move(inner[2]);
  return inner.op() == Op::Load || inner.op() == Op::Const;
}

bool is_sum_of_products(const Expr& expr) {
  const auto is_sum = [](const Expr& node) { return node.op() == Op::Reduce && node->reduction == ReduceKind::Sum; };
  if (!is_sum(expr)) return false;
  Expr term = expr;
  while (is_sum(term) || (term.op() == Op::Select && is_zero(term[2]))) term = Expr(term[is_sum(term) ? 3 : 1]);
  const auto is_factor = [](const Expr& factor) { return is_move(factor) && contains(factor, Op::Load); };
  return term.op() == Op::Mul && is_factor(term[0]) && is_factor(term[1]);
}

void for_each_expression(const Step& step, const std::function<void(const Expr&)>& action) {
  action(step.value);
  for (const Accumulation& addition : step.additions) {
    for (const Level& level : addition.nest) {
      for (const Expr& part : {level.begin, level.end, level.guard}) {
        if (part) action(part);
      }
    }
    for (const Expr& subscript : addition.subscripts) action(subscript);
    action(addition.term);
  }
}

std::vector<Buffer> tensors_read(const Step& step) {
  std::vector<Buffer> tensors;
  BufferSet seen;
  for_each_expression(step, [&](const Expr& expr) {
    for (const Expr& element : collect(expr, Op::Load)) {
      if (seen.insert(element->buffer).second) tensors.push_back(element->buffer);
    }
  });
  return tensors;
}

Expr value_at(const Step& step, const std::vector<Expr>& subscripts) {
  ExprMap<Expr> places;
  for (size_t dimension = 0; dimension < subscripts.size(); ++dimension) {
    places[step.indices[dimension]] = subscripts[dimension];
  }
  return substitute(step.value, places);
}

}  // namespace tw::gradient
