#include "lower/lane_builder.h"

#include <algorithm>
#include <utility>

#include "expr/interval.h"
#include "expr/traverse.h"

namespace tw {
namespace {

/// Sorting a longer run by depth would load all its inputs first, and spill them.
constexpr ptrdiff_t kLongestInterleavedRun = 400;

void keep_rolled(LaneBlock& block) {
  for (LaneStatement& statement : block) {
    if (auto* loop = std::get_if<LaneLoop>(&statement.node)) {
      if (loop->unrolling == Unrolling::Free) loop->unrolling = Unrolling::Never;
      keep_rolled(loop->body);
    } else if (auto* branch = std::get_if<LaneBranch>(&statement.node)) {
      keep_rolled(branch->then_body);
      keep_rolled(branch->else_body);
    }
  }
}

}  // namespace

Expr LaneBuilder::let(const Expr& value, const std::string& name) {
  if (value.op() == Op::Const) return value;
  Var var = make_var(name, value.type(), value->range, value.lanes());
  add({LaneLet{.var = var, .value = value}});
  return var;
}

Var LaneBuilder::make_register(const Expr& initial, const std::string& name, Interval range) {
  Var var = make_var(name, initial.type(), range, initial.lanes());
  assign(var, initial);
  return var;
}

void LaneBuilder::assign(const Var& target, const Expr& value) {
  add({LaneAssign{.var = target, .value = broadcast(value, target.lanes())}});
}

void LaneBuilder::loop(const Var& index, const Expr& begin, const Expr& end, const Body& body, bool parallel) {
  add({LaneLoop{.index = index, .begin = begin, .end = end, .parallel = parallel, .body = nested(body)}});
}

void LaneBuilder::repeat(const std::string& name, const Expr& count, const std::function<void(const Expr&)>& body,
                         Unrolling unrolling) {
  const Expr zero = index_constant(0);
  if (count->range.highest <= 0) return;
  if (count->range.highest == 1) {
    branch(count->range.lowest == 1 ? bool_constant(true) : less(zero, count), [&] { body(zero); });
    return;
  }
  const Var turn = make_var(name, ScalarType::I64, index_range(zero, count));
  add({LaneLoop{
      .index = turn, .begin = zero, .end = count, .unrolling = unrolling, .body = nested([&] { body(turn); })}});
}

void LaneBuilder::branch(const Expr& condition, const Body& then_body, const Body& else_body) {
  if (const std::optional<int64_t> known = as_integer(condition)) {
    (*known != 0 ? then_body : else_body)();
    return;
  }
  add({LaneBranch{.condition = condition, .then_body = nested(then_body), .else_body = nested(else_body)}});
}

void LaneBuilder::rarely(const Body& body) {
  LaneBlock statements = nested(body);
  keep_rolled(statements);
  std::ranges::move(statements, std::back_inserter(block_));
}

void LaneBuilder::interleaved(const Body& body) {
  LaneBlock statements = nested(body);
  ExprMap<int> depths;
  // Only a run of values is rearranged: nothing crosses a store, a branch or a change to a register.
  const auto is_value = [](const LaneStatement& statement) { return std::holds_alternative<LaneLet>(statement.node); };
  for (auto first = statements.begin(); first != statements.end();) {
    const auto last = std::find_if_not(first, statements.end(), is_value);
    for (auto statement = first; statement != last; ++statement) {
      const LaneLet& let = std::get<LaneLet>(statement->node);
      int depth = 0;
      for (const Var& var : collect(let.value, Op::Var)) depth = std::max(depth, depths[var]);
      depths[let.var] = depth + 1;
    }
    if (last - first <= kLongestInterleavedRun) {
      std::ranges::stable_sort(first, last, {}, [&](const LaneStatement& statement) {
        return depths[std::get<LaneLet>(statement.node).var];
      });
    }
    first = std::find_if(last, statements.end(), is_value);
  }
  std::ranges::move(statements, std::back_inserter(block_));
}

LaneBlock LaneBuilder::nested(const Body& body) {
  LaneBlock outer = std::exchange(block_, {});
  body();
  return std::exchange(block_, std::move(outer));
}

}  // namespace tw
