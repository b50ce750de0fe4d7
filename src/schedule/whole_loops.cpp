#include "schedule/whole_loops.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "expr/interval.h"
#include "expr/open_size.h"
#include "schedule/analysis/lane_plan.h"
#include "schedule/nest_transforms.h"
#include "schedule/predication.h"
#include "tile/loop_analysis.h"
#include "tile/names.h"
#include "tile/rewrite_block.h"

namespace tw {
namespace {

/// The same work as loops around an operation on one element.
TileStatement without_axes(TileOp op, NameSupply& names) {
  const std::vector<Axis> axes = std::exchange(op.axes, {});
  if (const std::optional<Reduction> reduction = std::exchange(op.reduction, std::nullopt)) {
    for (const Axis& axis : std::views::reverse(axes)) {
      if (axis.kind == AxisKind::Reduce)
        op.value = reduce(reduction->kind, axis.index, index_constant(0), axis.extent, op.value);
    }
    if (is_integer_constant(reduction->first, 0)) op.value = call(combiner_of(reduction->kind), {op.target, op.value});
    op.value = substitute(reduction->finish, {{reduction->total, op.value}});
  }
  op.indices.clear();
  op.prefetches.clear();
  TileStatement statement{std::move(op)};
  for (const Axis& axis : std::views::reverse(axes)) {
    if (axis.kind == AxisKind::Reduce) continue;
    TileLoop loop{.name = names.claim(axis.name), .index = axis.index, .begin = index_constant(0), .end = axis.extent};
    loop.body.statements.push_back(std::move(statement));
    statement = {std::move(loop)};
  }
  return statement;
}

void remove_axes(TileStatement& statement, NameSupply& names) {
  if (const auto* op = std::get_if<TileOp>(&statement.node)) {
    statement = without_axes(*op, names);
    return;
  }
  for (TileBlock* block : blocks_of(statement)) {
    for (TileStatement& inner : block->statements) remove_axes(inner, names);
  }
}

/// An operation over every element of a buffer, whose target is that element.
TileOp over_elements(const Buffer& buffer, std::string name) {
  TileOp op{.name = std::move(name)};
  std::vector<Expr> subscripts;
  for (const Expr& extent : buffer->shape) {
    op.axes.push_back(make_axis(fmt::format("e{}", subscripts.size()), extent, AxisKind::Parallel));
    subscripts.push_back(op.axes.back().index);
  }
  op.target = load(buffer, std::move(subscripts));
  return op;
}

std::vector<Expr> preceded(const Expr& first, std::vector<Expr> rest) {
  rest.insert(rest.begin(), first);
  return rest;
}

/// A turn accumulates in memory of its own, and then files its part. Gives the operation that combines the parts.
TileOp take_apart(const Place& place, const LoopTotal& total, NameSupply& names) {
  TileLoop& loop = place.loop();
  const ScalarType type = total.buffer->type;
  const std::vector<Expr> shape = total.element ? std::vector<Expr>{} : total.buffer->shape;
  const Buffer own = make_buffer({.name = names.claim(total.buffer->name + "_part"), .type = type, .shape = shape});
  const Expr turns = is_fixed_in_call(loop.end) ? loop.end : index_constant(loop.end->range.highest);
  const Buffer parts =
      make_buffer({.name = names.claim(total.buffer->name + "_parts"), .type = type, .shape = preceded(turns, shape)});
  loop.body.locals.push_back(own);
  place.block->locals.push_back(parts);
  redirect_accesses(place.statement(), total.buffer, [&](const Expr& access) {
    return load(own, total.element ? std::vector<Expr>{} : access->operands, access->loc);
  });

  TileOp start = over_elements(own, own->name);
  start.value = total.identity();
  TileOp file = over_elements(own, parts->name);
  file.value = file.target;
  file.target = load(parts, preceded(loop.index, file.value->operands));
  loop.body.statements.insert(loop.body.statements.begin(), {std::move(start)});
  loop.body.statements.push_back({std::move(file)});

  TileOp combine = over_elements(own, names.claim(total.buffer->name + "_total"));
  combine.axes.push_back(make_axis("part", loop.end, AxisKind::Reduce));
  combine.value = load(parts, preceded(combine.axes.back().index, combine.target->operands));
  combine.target = total.element ? total.element : load(total.buffer, combine.target->operands);
  combine.reduction = plain_reduction(total.kind, type);
  combine.reduction->first = bool_constant(false);
  return combine;
}

}  // namespace

bool vectorize_loop(TileProgram& program, const std::string& loop_name, int64_t lanes) {
  const Place place = find_loop(program, loop_name);
  const bool is_nested = std::ranges::any_of(place.loops, [](const TileLoop* outer) { return outer->lanes > 1; });
  if (lanes > kMostLanes || !std::has_single_bit(static_cast<uint64_t>(lanes)) || is_nested ||
      !is_plain_loop(place.loop()) || !plan_lanes(place.statement())) {
    return false;
  }
  NameSupply names = names_in(program);
  remove_axes(place.statement(), names);
  const auto owns_its_slices = [](TileLoop loop) {
    const bool is_shared = std::exchange(loop.independent, false);
    return !is_shared || has_independent_turns({std::move(loop)});
  };
  if (owns_its_slices(place.loop()) &&
      std::ranges::all_of(place.loops, [&](const TileLoop* outer) { return owns_its_slices(*outer); })) {
    predicate_stores(place.statement(), names);
  }
  place.loop().lanes = static_cast<int>(lanes);
  return true;
}

void factor_loop(TileProgram& program, const std::string& level, int64_t size, const std::string& name) {
  const std::string inner = require_loop(program, level);
  const std::optional<std::vector<LoopTotal>> totals = find_totals(find_loop(program, inner).statement());
  if (!totals || totals->empty()) {
    refuse(fmt::format("the turns of '{}' {}", level, totals ? "share no total" : "share more than totals"),
           totals ? "use `split`" : "choose a reduced axis, or a loop whose turns only accumulate in what they share");
  }
  split_levels(program, {inner}, size, name);
  const Place place = find_loop(program, name);
  count_from_zero(place);
  NameSupply names = names_in(program);
  std::vector<TileOp> combinations;
  for (const LoopTotal& total : *totals) combinations.push_back(take_apart(place, total, names));
  place.loop().independent = true;
  for (TileOp& combination : combinations) place.insert(1, std::move(combination));
}

}  // namespace tw
