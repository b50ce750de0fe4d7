#include "schedule/hand_schedule.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "schedule/analysis/touches.h"
#include "schedule/apply.h"
#include "schedule/levels.h"
#include "support/integer.h"
#include "tile/names.h"
#include "tile/open_extents.h"
#include "tile/rewrite_block.h"

namespace tw {
namespace {

/// A float sum adds no more turns than this one after another, as the lowering does with its terms.
constexpr int64_t kMostSummedTurns = 4096;

void record_indices(TileBlock& block, std::vector<const TileLoop*> loops) {
  for (TileStatement& statement : block.statements) {
    if (auto* op = std::get_if<TileOp>(&statement.node)) {
      // Where an axis starts at a loop's index, the loop would otherwise pass for a part of that axis.
      for (const TileLoop* loop : std::views::reverse(loops)) {
        if (std::ranges::count(op->indices, loop->index->name, &SourceIndex::name) == 0)
          op->indices.insert(op->indices.begin(), {.name = loop->index->name, .value = loop->index});
      }
      op->indices = source_indices(op, loops);
    }
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    if (loop != nullptr) loops.push_back(loop);
    for (TileBlock* inner : blocks_of(statement)) record_indices(*inner, loops);
    if (loop != nullptr) loops.pop_back();
  }
}

int64_t turns_of(const Axis& axis) { return ceil_div(axis.largest_extent(), points_per_turn(axis)); }
bool is_reduced(const Axis& axis) { return axis.kind == AxisKind::Reduce; }

/// The axes with several turns, up to the last Reduce one that stands outside another kind.
std::vector<Axis> find_outer_axes(const TileOp& op) {
  std::vector<Axis> axes = op.axes;
  std::erase_if(axes, [](const Axis& axis) { return turns_of(axis) <= 1; });
  while (!axes.empty() && is_reduced(axes.back())) axes.pop_back();
  while (!axes.empty() && !is_reduced(axes.back())) axes.pop_back();
  return axes;
}

/// Holds the totals of an operation in a buffer, whose copy has the same lanes.
void buffer_totals(TileProgram& program, const std::string& op_name) {
  const std::string name = names_in(program).claim(op_name + "_totals");
  cache_write(program, op_name, name);
  const TileOp& op = find_op(program, op_name).op();
  for (Axis& axis : find_op(program, name).op().axes) axis.lanes = op.axes[find_axis(op, axis.name)].lanes;
}

/// Makes loops of the Reduce axes that `reorder` has put outside others. The target then holds the partial results.
void lift_outer_axes(TileProgram& program, const std::string& name) {
  const TileOp op = find_op(program, name).op();
  const std::vector<Axis> axes = find_outer_axes(op);
  const bool fits_a_buffer =
      std::ranges::all_of(op.axes, [](const Axis& axis) { return is_reduced(axis) || is_sized(axis); });
  const bool may_round = op.reduction->kind == ReduceKind::Sum && is_float(op.value.type()) && fits_a_buffer;
  for (auto axis = axes.begin(); axis != axes.end(); ++axis) {
    const AxisName axis_name{.op = name, .axis = axis->name};
    if (is_reduced(*axis) && !can_carry_partials(find_op(program, name).op())) buffer_totals(program, name);
    int64_t inner_turns = 1;
    for (const Axis& inner : std::span(axis + 1, axes.end()))
      inner_turns = saturating_mul(inner_turns, is_reduced(inner) ? turns_of(inner) : 1);
    const int64_t block = std::max<int64_t>(kMostSummedTurns / inner_turns, 1);
    if (is_reduced(*axis) && may_round && is_sized(*axis) && turns_of(*axis) > block) {
      split(program, {axis_name}, block * points_per_turn(*axis), names_in(program).claim(axis->name + "_block"));
      buffer_totals(program, name);
    }
    lift_axis(program, axis_name);
  }
}

/// A loop whose turns each do `unroll` of this one's, then this one over the turns that are left.
std::vector<TileStatement> unrolled(TileLoop loop) {
  const int count = std::exchange(loop.unroll, 1);
  const Expr zero = index_constant(0);
  const Expr groups = simplify(floor_div(maximum(loop.end - loop.begin, zero), count));
  TileLoop main{.name = loop.name, .begin = zero, .end = groups};
  main.index = make_var(loop.index->name, ScalarType::I64, index_range(zero, groups));
  for (int copy = 0; copy < count; ++copy) {
    TileBlock body = clone(loop.body);
    substitute_in(body, {{loop.index, loop.begin + main.index * count + copy}});
    std::ranges::move(body.locals, std::back_inserter(main.body.locals));
    std::ranges::move(body.statements, std::back_inserter(main.body.statements));
  }
  loop.begin = simplify(loop.begin + groups * count);
  std::vector<TileStatement> statements;
  statements.push_back({std::move(main)});
  if (simplify(loop.end - loop.begin)->range.highest > 0) statements.push_back({std::move(loop)});
  return statements;
}

void unroll_loops(TileBlock& block) {
  std::vector<TileStatement> statements;
  for (TileStatement& statement : block.statements) {
    for (TileBlock* inner : blocks_of(statement)) unroll_loops(*inner);
    auto* loop = std::get_if<TileLoop>(&statement.node);
    if (loop != nullptr && loop->unroll > 1 && loop->stages == 1) {
      std::ranges::move(unrolled(std::move(*loop)), std::back_inserter(statements));
    } else {
      statements.push_back(std::move(statement));
    }
  }
  block.statements = std::move(statements);
}

}  // namespace

void apply_schedule(TileProgram& program, const Schedule& steps, const Target& target) {
  record_indices(program.body, {});
  for (const Step& step : steps) apply(program, step, target);
  // On a GPU the order of the axes numbers the threads instead.
  std::vector<std::string> reordered;
  for (const TileStatement& statement : program.body.statements) {
    for_each_op(statement, [&](const TileOp& op) {
      if (op.keeps_order && op.reduction && target.kind == TargetKind::Cpu) reordered.push_back(op.name);
    });
  }
  for (const std::string& name : reordered) lift_outer_axes(program, name);
  unroll_loops(program.body);
}

std::unordered_set<std::string> names_used_by(const Schedule& steps) {
  std::unordered_set<std::string> used;
  std::unordered_set<std::string> made;
  for (const Step& step : steps) {
    const std::string& verb = step.words.front().text;
    bool is_new = false;
    for (size_t position = verb == "choose" ? 2 : 1; position < step.words.size(); ++position) {
      const std::string& word = step.words[position].text;
      const size_t dot = word.find('.');
      if ((position == 1 || dot != std::string::npos) && !made.contains(word.substr(0, dot)))
        used.insert(word.substr(0, dot));
      const bool names_a_tensor = verb == "cache_read" || verb == "keep" || verb == "prefetch" || verb == "overlay";
      if (position == 1 && names_a_tensor && !made.contains(word.substr(dot + 1))) used.insert(word.substr(dot + 1));
      if (is_new) made.insert(word);
      is_new = word == "as" || (is_new && verb == "tile");
    }
  }
  return used;
}

}  // namespace tw
