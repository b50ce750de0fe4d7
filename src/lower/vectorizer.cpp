#include "lower/vectorizer.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "expr/linear.h"
#include "expr/open_size.h"
#include "expr/simplify.h"
#include "lower/prepare.h"

namespace tw {
namespace {

/// Index arithmetic up to this size stays one expression, so that the code generator sees whole addresses.
constexpr int64_t kLargestUnnamedTree = 100;

constexpr int64_t kWidestShuffledStride = 4;

/// A part up to this size may be emitted on both sides of a condition.
constexpr int64_t kLargestRepeatedTree = 16;

bool is_in_range(const Expr& access) {
  return access->buffer->strides.empty() && !has_open_shape(access->buffer) &&
         access[0]->range.within(0, element_count(access->buffer) - 1);
}

bool is_slow(const Expr& expr) {
  const Op op = expr.op();
  const bool calls_library = (op >= Op::Exp && op <= Op::Sigmoid) || op == Op::Pow || op == Op::Atan2 ||
                             (op == Op::Mod && is_float(expr.type()));
  return op == Op::Reduce || calls_library;
}

bool needs_its_guard(const Expr& expr) {
  return is_slow(expr) || expr.op() == Op::Checked || (expr.op() == Op::Read && !is_in_range(expr));
}

Expr intersect(const Expr& a, const Expr& b) {
  if (a && b) return both(a, b);
  return a ? a : b;
}

Expr lane_of(const Expr& value, int lane) { return value.lanes() == 1 ? value : shuffle({value}, {lane}); }

}  // namespace

Expr at_first_lane(const Expr& expr, const Lanes& lanes) {
  return lanes.index ? substitute_and_simplify(expr, {{lanes.index, index_constant(0)}}) : expr;
}

Expr Vectorizer::emit(const Expr& expr, const Lanes& lanes) {
  lanes_ = lanes;
  return value_of(expr).expr;
}

Vectorizer::Value Vectorizer::value_of(const Expr& expr) {
  if (expr.op() == Op::Const) return {.expr = expr};
  if (const auto found = emitted_.find(expr); found != emitted_.end()) return found->second;
  Value value = compute(expr);
  value.scope = std::max(value.scope, scopes_.back().block);
  remember(expr, value);
  return value;
}

Vectorizer::Value Vectorizer::compute(const Expr& expr) {
  switch (expr.op()) {
    case Op::Var: {
      if (expr != lanes_.index) return {.expr = expr};
      const Var numbers = make_var("lanes", ScalarType::I64, expr->range, lanes_.count);
      builder_.add({LaneLet{.var = numbers, .value = ramp(index_constant(0), 1, lanes_.count)}});
      return {.expr = numbers};
    }
    case Op::Select: return compute_select(expr);
    case Op::Read: return compute_read(expr);
    case Op::Checked: return compute_checked(expr);
    case Op::Reduce: return compute_reduce(expr);
    default: return compute_elementwise(expr);
  }
}

Vectorizer::Value Vectorizer::compute_elementwise(const Expr& expr) {
  if (expr[0].type() == ScalarType::I64 && lanes_.index && uses(expr, lanes_.index)) {
    if (const Expr narrow = narrow_index(expr)) return value_of(cast(expr.type(), narrow));
    if (expr.op() == Op::Cast && is_float(expr.type()) && expr[0]->range.within(INT32_MIN, INT32_MAX)) {
      return value_of(cast(expr.type(), cast(ScalarType::I32, expr[0])));
    }
  }
  std::vector<Expr> operands;
  Value result;
  int lanes = 1;
  for (const Expr& operand : expr->operands) {
    const Value value = value_of(operand);
    operands.push_back(value.expr);
    result.scope = std::max(result.scope, value.scope);
    lanes = std::max(lanes, value.expr.lanes());
  }
  for (Expr& operand : operands) operand = broadcast(operand, lanes);
  result.expr = with_operands(expr, std::move(operands));
  const bool is_address = lanes == 1 && expr.type() == ScalarType::I64 && result.expr->tree_size <= kLargestUnnamedTree;
  if (!is_address) result.expr = builder_.let(result.expr);
  return result;
}

void Vectorizer::emit_common_parts(const Expr& choice) {
  if (std::min(choice[1]->tree_size, choice[2]->tree_size) <= kLargestRepeatedTree) return;
  std::array<ExprSet, 2> seen;
  for (size_t side = 0; side < 2; ++side) {
    std::vector<Expr> pending = {choice[1 + side]};
    while (!pending.empty()) {
      const Expr next = std::move(pending.back());
      pending.pop_back();
      if (next->tree_size <= kLargestRepeatedTree || emitted_.contains(next) || !seen.at(side).insert(next).second)
        continue;
      if (side == 0 || !seen[0].contains(next)) {
        pending.insert(pending.end(), next->operands.begin(), next->operands.end());
      } else if (has_pending(next, needs_its_guard) && always_evaluates(choice, next)) {
        value_of(next);
      }
    }
  }
}

Vectorizer::Value Vectorizer::compute_select(const Expr& expr) {
  const Value condition = value_of(expr[0]);
  emit_common_parts(expr);
  const bool guards = has_pending(expr[1], needs_its_guard) || has_pending(expr[2], needs_its_guard);
  if (guards && condition.expr.lanes() == 1) {
    const Var result = zeroed_register(expr);
    const auto side = [&](size_t operand) {
      return in_block([&, operand] { builder_.assign(result, value_of(expr[operand]).expr); });
    };
    const auto if_nan = [&] { builder_.rarely(side(1)); };
    builder_.branch(condition.expr, expr[0].op() == Op::IsNan ? if_nan : side(1), side(2));
    return here(result);
  }
  const Value a = guards ? compute_under(condition.expr, expr[1]) : value_of(expr[1]);
  const Value b = guards ? compute_under(negation(condition.expr), expr[2]) : value_of(expr[2]);
  const int lanes = std::max({condition.expr.lanes(), a.expr.lanes(), b.expr.lanes()});
  return {.expr = builder_.let(select(condition.expr, broadcast(a.expr, lanes), broadcast(b.expr, lanes))),
          .scope = std::max({condition.scope, a.scope, b.scope})};
}

Vectorizer::Value Vectorizer::compute_under(const Expr& condition, const Expr& expr) {
  if (!has_pending(expr, needs_its_guard)) return value_of(expr);
  scopes_.push_back({.mask = builder_.let(intersect(scopes_.back().mask, condition)), .block = scopes_.back().block});
  Expr result;
  if (has_pending(expr, is_slow)) {
    result = zeroed_register(expr);
    builder_.branch(any_lane(live_mask()), in_block([&] { builder_.assign(result, value_of(expr).expr); }));
  } else {
    result = value_of(expr).expr;
  }
  close_scope();
  return here(result);
}

Vectorizer::Value Vectorizer::compute_read(const Expr& expr) {
  const Buffer& buffer = expr->buffer;
  const Expr guard = is_in_range(expr) ? Expr() : scopes_.back().mask;
  const Expr mask = intersect(guard, lanes_.tail_mask());
  const std::optional<int64_t> stride = lanes_.index ? stride_in(expr[0], lanes_.index) : 0;
  const bool is_strided = stride.value_or(0) != 0;
  Value offset = value_of(is_strided ? at_first_lane(expr[0], lanes_) : expr[0]);
  if (is_strided && offset.expr.lanes() > 1) offset = value_of(expr[0]);

  Expr result;
  if (offset.expr.lanes() > 1) {
    result = builder_.let(read(buffer, offset.expr, lanes_.count, mask));
  } else if (is_strided) {
    result = builder_.let(read_strided(buffer, offset.expr, *stride, mask));
  } else if (guard) {
    result = zeroed_register(expr);
    builder_.branch(any_lane(mask), [&] { builder_.assign(result, read(buffer, offset.expr, 1)); });
  } else {
    result = builder_.let(read(buffer, offset.expr, 1));
  }
  return guard ? here(result) : Value{.expr = result, .scope = offset.scope};
}

Expr Vectorizer::read_strided(const Buffer& buffer, const Expr& first, int64_t stride, const Expr& mask) const {
  const int count = lanes_.count;
  if (stride == 1) return read(buffer, first, count, mask);
  std::vector<int> picks(static_cast<size_t>(count));
  if (stride == -1) {
    std::iota(picks.rbegin(), picks.rend(), 0);
    return shuffle({read(buffer, first - (count - 1), count, mask ? shuffle({mask}, picks) : mask)}, picks);
  }
  if (stride < 2 || stride > kWidestShuffledStride || mask || !buffer->strides.empty())
    return read(buffer, ramp(first, stride, count), count, mask);
  // The two halves overlap, so that the second ends on the last element wanted.
  const int last = (count - 1) * static_cast<int>(stride);
  const auto half = static_cast<int>(std::bit_floor(static_cast<unsigned>(last)));
  const int second = last + 1 - half;
  for (int lane = 0; lane < count; ++lane) {
    const int element = lane * static_cast<int>(stride);
    picks[static_cast<size_t>(lane)] = element < half ? element : half + element - second;
  }
  return shuffle({read(buffer, first, half), read(buffer, first + second, half)}, picks);
}

Vectorizer::Value Vectorizer::compute_checked(const Expr& expr) {
  const Expr subscript = builder_.let(value_of(expr[0]).expr);
  const int lanes = subscript.lanes();
  const Expr outside =
      builder_.let(less_equal(cast(ScalarType::U64, broadcast(expr[1], lanes)), cast(ScalarType::U64, subscript)));
  const Expr live = live_mask();
  const Expr fails = builder_.let(intersect(outside, live && lanes == 1 ? any_lane(live) : live));
  builder_.branch(any_lane(fails), [&] {
    Expr culprit = lane_of(subscript, lanes - 1);
    for (int lane = lanes - 2; lane >= 0; --lane)
      culprit = select(lane_of(fails, lane), lane_of(subscript, lane), culprit);
    builder_.add({LaneFail{.site = expr->site, .value = culprit}});
  });
  // The range of a Checked is trusted even in the lanes that a guard turns off.
  if (!scopes_.back().mask) return here(subscript);
  return here(builder_.let(select(outside, broadcast(index_constant(0), lanes), subscript)));
}

Vectorizer::Value Vectorizer::compute_reduce(const Expr& expr) {
  const Expr begin = builder_.let(value_of(expr[1]).expr);
  const Expr end = builder_.let(value_of(expr[2]).expr);
  ensure(begin.lanes() == 1 && end.lanes() == 1, "the bounds of a reduction differ between lanes");
  const ScalarType type = expr[3].type();
  const Expr identity = broadcast(constant(type, identity_of(expr->reduction, type)), varies(expr) ? lanes_.count : 1);
  const Var total = builder_.make_register(identity);
  if (is_arg_reduction(expr->reduction)) return here(emit_position(expr, begin, end, total));
  if (expr->reduction != ReduceKind::Sum || !is_float(type) || (end - begin)->range.highest <= kLongestPlainSum) {
    emit_combining(expr, begin, end, total);
    return here(total);
  }
  // Loaded bounds may be further apart than an i64 holds.
  const auto distance = [](const Expr& from, const Expr& to) { return cast(ScalarType::U64, to - from); };
  const Expr last_block = cast(ScalarType::I64, floor_div(distance(begin, end) - 1, kLongestPlainSum));
  builder_.repeat("block", select(less(begin, end), last_block + 1, index_constant(0)), [&](const Expr& block) {
    const Expr first = builder_.let(begin + block * kLongestPlainSum);
    const Expr count = minimum(distance(first, end), integer_constant(ScalarType::U64, kLongestPlainSum));
    const Var part = builder_.make_register(identity);
    emit_combining(expr, first, first + cast(ScalarType::I64, count), part);
    builder_.assign(total, total + part);
  });
  return here(total);
}

void Vectorizer::emit_combining(const Expr& reduction, const Expr& begin, const Expr& end, const Var& total) {
  builder_.loop(reduction[0], begin, end, in_block([&] {
                  const Expr term = broadcast(value_of(reduction[3]).expr, total.lanes());
                  builder_.assign(total, call(combiner_of(reduction->reduction), {total, term}));
                }));
}

Expr Vectorizer::emit_position(const Expr& reduction, const Expr& begin, const Expr& end, const Var& extreme) {
  const int lanes = extreme.lanes();
  Var position = builder_.make_register(broadcast(select(less(begin, end), begin, index_constant(-1)), lanes));
  builder_.loop(reduction[0], begin, end, in_block([&] {
                  const Expr term = broadcast(value_of(reduction[3]).expr, lanes);
                  Expr wins = reduction->reduction == ReduceKind::ArgMin ? less(term, extreme) : less(extreme, term);
                  if (is_float(term.type()))
                    wins = either(wins, both(call(Op::IsNan, {term}), negation(call(Op::IsNan, {extreme}))));
                  wins = builder_.let(wins);
                  builder_.assign(position, select(wins, broadcast(reduction[0], lanes), position));
                  builder_.assign(extreme, select(wins, term, extreme));
                }));
  return position;
}

bool Vectorizer::varies(const Expr& expr) const {
  return std::ranges::any_of(collect(expr, Op::Var), [&](const Var& var) {
    const auto found = emitted_.find(var);
    return var == lanes_.index || (found != emitted_.end() && found->second.expr.lanes() > 1);
  });
}

bool Vectorizer::has_pending(const Expr& expr, bool (*test)(const Expr&)) const {
  ExprSet seen;
  std::vector<Expr> pending = {expr};
  while (!pending.empty()) {
    const Expr next = std::move(pending.back());
    pending.pop_back();
    if (next->operands.empty() || emitted_.contains(next) || !seen.insert(next).second) continue;
    if (test(next)) return true;
    pending.insert(pending.end(), next->operands.begin(), next->operands.end());
  }
  return false;
}

Expr Vectorizer::live_mask() const { return intersect(scopes_.back().mask, lanes_.tail_mask()); }

Var Vectorizer::zeroed_register(const Expr& expr) {
  return builder_.make_register(broadcast(integer_constant(expr.type(), 0), varies(expr) ? lanes_.count : 1));
}

void Vectorizer::remember(const Expr& expr, const Value& value) {
  emitted_[expr] = value;
  scopes_[value.scope].remembered.push_back(expr);
}

LaneBuilder::Body Vectorizer::in_block(LaneBuilder::Body body) {
  return [this, body = std::move(body)] {
    scopes_.push_back({.mask = scopes_.back().mask, .block = scopes_.size()});
    body();
    close_scope();
  };
}

void Vectorizer::close_scope() {
  for (const Expr& expr : scopes_.back().remembered) emitted_.erase(expr);
  scopes_.pop_back();
}

}  // namespace tw
