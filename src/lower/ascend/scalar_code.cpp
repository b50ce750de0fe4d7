#include "lower/ascend/scalar_code.h"

#include <algorithm>

#include "lower/ascend/formulas.h"

namespace tw::ascend {
namespace {

constexpr int64_t kTermsInABlock = 4096;

bool has_effects(const Expr& expr) {
  return contains(expr, Op::Load) || contains(expr, Op::Checked) || contains(expr, Op::Reduce);
}

}  // namespace

template <typename Action>
void ScalarCode::scoped(const Action& action) {
  const size_t outer = learnt_.size();
  action();
  for (; learnt_.size() > outer; learnt_.pop_back()) known_.erase(learnt_.back());
}

Expr ScalarCode::value(const Expr& expr) {
  if (expr.op() == Op::Const || expr.op() == Op::Var) return expr;
  if (const auto found = known_.find(expr); found != known_.end()) return found->second;
  Expr result = compute(expr);
  known_[learnt_.emplace_back(expr)] = result;
  return result;
}

void ScalarCode::require_floats(const Expr& node) const {
  const bool only_moves = node.op() == Op::Load || node.op() == Op::Select || node.op() == Op::Bitcast;
  const auto is_real = [](const Expr& expr) { return is_float(expr.type()); };
  if (only_moves || builder_.chip().has_scalar_floats() ||
      (!is_real(node) && std::ranges::none_of(node->operands, is_real)))
    return;
  refuse(
      node, builder_.chip(), "here it would fall to the scalar unit, which has no floats on that chip; the 910 has it",
      "the vector unit takes no recurrence, `if` statement or guard that reads data to protect a subscript, and only "
      "reductions of f32 or i32 with fixed bounds: choose with `a if c else b`, and clamp such a subscript");
}

Expr ScalarCode::compute(const Expr& node) {
  const Expr formula = expand_function(node, builder_.chip());
  require_floats(node);
  if (formula) return value(formula);
  if (node.op() == Op::Checked) return check(node);
  if (node.op() == Op::Reduce) return is_arg_reduction(node->reduction) ? find_extreme(node) : reduce(node);
  if (node.op() == Op::Select && (has_effects(node[1]) || has_effects(node[2]))) return choose(node);
  std::vector<Expr> operands = node->operands;
  for (Expr& operand : operands) operand = value(operand);
  const Expr lowered = with_operands(node, std::move(operands));
  return node.op() == Op::Load ? loader_(lowered) : lowered;
}

Expr ScalarCode::check(const Expr& node) {
  LaneBuilder& lanes = builder_.lanes();
  const Expr given = lanes.let(value(node[0]), "subscript");
  const Expr is_outside = either(less(given, index_constant(0)), less_equal(node[1], given));
  lanes.branch(is_outside, [&] { builder_.report(node->site, given, stops_at_failure_); });
  Var inside = make_var("t", ScalarType::I64, node->range);
  lanes.add({LaneLet{inside, stops_at_failure_ ? given : select(is_outside, index_constant(0), given)}});
  return inside;
}

Expr ScalarCode::choose(const Expr& node) {
  LaneBuilder& lanes = builder_.lanes();
  const Expr condition = value(node[0]);
  Var chosen = make_var("chosen", node.type(), node->range);
  const auto take = [&](size_t side) { scoped([&] { lanes.assign(chosen, value(node[side])); }); };
  lanes.assign(chosen, integer_constant(node.type(), 0));
  lanes.branch(condition, [&] { take(1); }, [&] { take(2); });
  return chosen;
}

void ScalarCode::loop(const Expr& reduction, const std::function<void(const Expr&)>& body) {
  const Expr begin = value(reduction[1]);
  builder_.lanes().loop(reduction[0], begin, value(reduction[2]), [&] { scoped([&] { body(value(reduction[3])); }); });
}

Expr ScalarCode::reduce(const Expr& node) {
  LaneBuilder& lanes = builder_.lanes();
  const Expr identity = constant(node.type(), identity_of(node->reduction, node.type()));
  Var total = lanes.make_register(identity, std::string(name_of(node->reduction)));
  if (!is_float(node.type()) || node->reduction != ReduceKind::Sum ||
      (node[2] - node[1])->range.highest <= kTermsInABlock) {
    loop(node, [&](const Expr& term) { lanes.assign(total, call(combiner_of(node->reduction), {total, term})); });
    return total;
  }
  const Var blocks = lanes.make_register(identity, "blocks");
  loop(node, [&](const Expr& term) {
    lanes.assign(total, total + term);
    lanes.branch(equal(floor_mod(node[0], kTermsInABlock), index_constant(0)), [&] {
      lanes.assign(blocks, blocks + total);
      lanes.assign(total, identity);
    });
  });
  return blocks + total;
}

Expr ScalarCode::find_extreme(const Expr& node) {
  LaneBuilder& lanes = builder_.lanes();
  const ScalarType type = node[3].type();
  const Var extreme = lanes.make_register(integer_constant(type, 0), "extreme");
  Var position = lanes.make_register(index_constant(-1), "position");
  const Var is_first = lanes.make_register(bool_constant(true), "is_first");
  loop(node, [&](const Expr& given) {
    const Expr term = lanes.let(given, "term");
    Expr is_better = node->reduction == ReduceKind::ArgMin ? less(term, extreme) : less(extreme, term);
    if (is_float(type)) is_better = either(is_better, both(call(Op::Ne, {term, term}), equal(extreme, extreme)));
    lanes.branch(either(is_first, is_better), [&] {
      lanes.assign(extreme, term);
      lanes.assign(position, node[0]);
      lanes.assign(is_first, bool_constant(false));
    });
  });
  return position;
}

}  // namespace tw::ascend
