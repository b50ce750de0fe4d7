#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "expr/interval.h"
#include "expr/simplify.h"
#include "schedule/analysis/dependence.h"
#include "schedule/nest_transforms.h"
#include "support/integer.h"
#include "tile/rewrite_block.h"

// The steps that cut the levels of a nest and change their order.

namespace tw {
namespace {

using LevelNames = std::vector<std::string>;

Var index_over(const std::string& name, const Expr& begin, const Expr& end) {
  if (!is_plain_index(begin) || !is_plain_index(end))
    refuse(fmt::format("the index of '{}' would pass 2^60", name), "choose a smaller number, or fewer loops");
  return make_var(name, ScalarType::I64, index_range(begin, end));
}

void split_loop(TileLoop& loop, int64_t size, const std::string& name) {
  require_plain_loop(loop);
  size = std::min(size, std::max<int64_t>(loop.end->range.highest - loop.begin->range.lowest, 1));
  // Where the start moves with an outer loop, the cuts stay where they are: that is what lines skewed tiles up.
  const int64_t start = as_integer(loop.begin).value_or(0);
  const Expr begin = loop.begin - start;
  const Expr end = loop.end - start;
  TileLoop outer{.name = name,
                 .begin = simplify(floor_div(begin, size)),
                 .end = simplify(floor_div(end + (size - 1), size)),
                 .independent = loop.independent};
  outer.index = index_over(name, outer.begin, outer.end);
  const Expr corner = outer.index * size;
  loop.begin = simplify(maximum(begin - corner, index_constant(0)));
  loop.end = simplify(minimum(end - corner, index_constant(size)));
  const Var inner = index_over(loop.index->name, loop.begin, loop.end);
  substitute_in(loop.body, {{loop.index, corner + inner + start}});
  loop.index = inner;
  outer.body.statements.push_back({std::move(loop)});
  loop = std::move(outer);
}

/// The loops from the outermost of those named to the innermost, or on to the operation `op` if that is given. Each
/// must be the whole body of the one before.
std::vector<TileLoop*> find_perfect_nest(TileProgram& program, const LevelNames& names, const std::string& op = "") {
  std::vector<TileLoop*> nest = op.empty() ? std::vector<TileLoop*>{} : find_op(program, op).loops;
  for (const std::string& name : op.empty() ? names : LevelNames{}) {
    Place place = find_loop(program, name);
    place.loops.push_back(&place.loop());
    if (place.loops.size() > nest.size()) nest = place.loops;
  }
  for (const std::string& name : names) {
    if (std::ranges::count(nest, name, &TileLoop::name) > 0) continue;
    refuse(fmt::format("'{}' is not around '{}'", name, op.empty() ? nest.back()->name : op),
           "name the levels of one nest; `emit --stage loops` shows them");
  }
  const auto is_named = [&](const TileLoop* loop) { return std::ranges::count(names, loop->name) > 0; };
  nest.erase(nest.begin(), std::ranges::find_if(nest, is_named));
  for (size_t depth = 0; depth < nest.size(); ++depth) {
    TileLoop& loop = *nest[depth];
    require_plain_loop(loop);
    const bool is_last = depth + 1 == nest.size();
    const bool holds_one_op = loop.body.statements.size() == 1 && loop.body.locals.empty() &&
                              std::holds_alternative<TileOp>(loop.body.statements.front().node);
    if (is_last ? op.empty() || holds_one_op : only_loop_in(loop) == nest[depth + 1]) continue;
    refuse(fmt::format("'{}' is not the whole body of '{}'", is_last ? op : nest[depth + 1]->name, loop.name),
           fmt::format("first write `distribute {}`, or move this step before the one that added to it", loop.name));
  }
  return nest;
}

/// Exchanges a loop with the one that is its body. Both keep their places in memory.
void interchange(TileLoop& outer, TileLoop& inner) {
  const IndexRange old_outer{.index = outer.index, .begin = outer.begin, .end = outer.end};
  IndexRange new_outer{.index = inner.index, .begin = inner.begin, .end = inner.end};
  IndexRange new_inner = old_outer;
  if (uses(inner.begin, outer.index) || uses(inner.end, outer.index)) {
    // The new outer loop covers every value that the index took, and the new inner one has the exact limits.
    const Interval values = inner.index->range;
    const Expr lowest = bound_over(inner.begin, {&old_outer, 1}, BoundSide::Lower);
    const Expr highest = bound_over(inner.end, {&old_outer, 1}, BoundSide::Upper);
    new_outer.begin = simplify(maximum(lowest, index_constant(values.lowest)));
    new_outer.end = simplify(minimum(highest, index_constant(values.highest + 1)));
    for (const Expr& slack : slacks_of({.index = inner.index, .begin = inner.begin, .end = inner.end})) {
      if (slack->range.lowest >= 0 || narrow_range(uses(slack, outer.index) ? new_inner : new_outer, slack)) continue;
      refuse(fmt::format("the bounds of '{}' cannot be solved for '{}'", inner.name, outer.name),
             "keep these two loops in their order");
    }
  }
  std::swap(outer.name, inner.name);
  std::tie(outer.index, outer.begin, outer.end) = std::tie(new_outer.index, new_outer.begin, new_outer.end);
  std::tie(inner.index, inner.begin, inner.end) = std::tie(new_inner.index, new_inner.begin, new_inner.end);
  const bool was_independent = outer.independent;
  outer.independent = was_independent && inner.independent;
  inner.independent = was_independent;
}

/// Puts a perfect nest in the order of `names`, which are those of all its loops.
void permute(TileProgram& program, const std::vector<TileLoop*>& nest, const LevelNames& names,
             const std::string& what) {
  std::vector<Expr> order;
  order.reserve(names.size());
  for (const std::string& name : names) order.push_back((*std::ranges::find(nest, name, &TileLoop::name))->index);
  if (std::ranges::count(nest, false, &TileLoop::independent) > 0) {
    require_no_dependence(
        find_loop(program, nest.front()->name),
        [&](const TouchPair& pair) { return both(pair.needs_order(), pair.falls(order)); },
        what + " would put an iteration before one that it depends on", kOrderHint);
  }
  for (size_t depth = 0; depth < nest.size(); ++depth) {
    auto from = static_cast<size_t>(std::ranges::find(nest, names[depth], &TileLoop::name) - nest.begin());
    for (; from > depth; --from) interchange(*nest[from - 1], *nest[from]);
  }
}

/// The operation whose axes are among the levels, if any are.
std::string op_of(const std::vector<Level>& levels) {
  std::string op;
  for (const Level& level : levels) {
    if (!level.is_loop() && !op.empty() && level.op != op)
      refuse(fmt::format("'{}' and '{}' are different operations", op, level.op), "name axes of one operation");
    if (!level.is_loop()) op = level.op;
  }
  return op;
}

LevelNames names_of(const std::vector<Level>& levels, bool of_loops) {
  LevelNames names;
  for (const Level& level : levels) {
    if (level.is_loop() == of_loops) names.push_back(level.name);
  }
  return names;
}

void check_tiled_axes(const Place& place, const std::vector<Level>& levels, const std::vector<int64_t>& sizes) {
  const TileOp& op = place.op();
  std::vector<Expr> tiles;
  for (size_t i = 0; i < levels.size(); ++i) {
    if (levels[i].is_loop()) continue;
    const Axis& axis = op.axes[find_axis(op, levels[i].name)];
    if (axis.kind == AxisKind::Ordered) tiles.push_back(floor_div(axis.index, sizes[i]));
  }
  if (tiles.empty()) return;
  require_no_dependence(
      place, [&](const TouchPair& pair) { return both(pair.needs_order(), pair.falls(tiles)); },
      "these tiles would put an iteration before one that it depends on", kOrderHint);
}

void fuse_loops(TileProgram& program, const LevelNames& names, const std::string& name) {
  if (is_statement_name(program, name) && std::ranges::count(names, name) == 0)
    refuse(fmt::format("the name '{}' is taken", name), "choose another name");
  const std::vector<TileLoop*> nest = find_perfect_nest(program, names);
  if (!std::ranges::equal(nest, names, {}, &TileLoop::name)) {
    refuse("these loops are not directly inside each other, in this order", "first `reorder` them so");
  }
  TileLoop& outermost = *nest.front();
  std::vector<int64_t> counts;
  Expr turns = maximum(outermost.end - outermost.begin, index_constant(0));
  for (const TileLoop* loop : std::span(nest).subspan(1)) {
    const std::optional<int64_t> count = as_integer(simplify(loop->end - loop->begin));
    if (!count) {
      refuse(fmt::format("the count of '{}' varies, so it can only be the first to fuse", loop->name),
             "leave it out, or split it by a size that divides it");
    }
    counts.push_back(std::max<int64_t>(*count, 1));
    turns = turns * std::max<int64_t>(*count, 0);
  }
  TileLoop fused{.name = name,
                 .begin = index_constant(0),
                 .end = simplify(turns),
                 .independent = std::ranges::all_of(nest, &TileLoop::independent)};
  fused.index = index_over(name, fused.begin, fused.end);
  ExprMap<Expr> indices;
  for (size_t depth = 0; depth < nest.size(); ++depth) {
    const int64_t inner_turns =
        std::accumulate(counts.begin() + static_cast<ptrdiff_t>(depth), counts.end(), int64_t{1}, saturating_mul);
    const Expr turn = floor_div(fused.index, inner_turns);
    const Expr begin = substitute(nest[depth]->begin, indices);
    indices[nest[depth]->index] = begin + (depth == 0 ? turn : floor_mod(turn, counts[depth - 1]));
  }
  fused.body = std::move(nest.back()->body);
  substitute_in(fused.body, indices);
  outermost = std::move(fused);
}

}  // namespace

void require_plain_loop(const TileLoop& loop) {
  if (!is_plain_loop(loop))
    refuse(fmt::format("'{}' is already shared out or unrolled", loop.name), "move this step before that one");
  if (!is_plain_index(loop.begin) || !is_plain_index(loop.end)) {
    refuse(fmt::format("the bounds of '{}' depend on data", loop.name),
           "choose a loop whose bounds use sizes and outer indices alone");
  }
}

void split_levels(TileProgram& program, const LevelNames& levels, int64_t size, const std::string& name) {
  std::vector<AxisName> axes;
  for (const Level& level : find_levels(program, levels)) {
    if (level.is_loop() && levels.size() == 1) {
      split_loop(find_loop(program, level.name).loop(), size, name);
      return;
    }
    if (level.is_loop())
      refuse(fmt::format("'{}' is a loop, and only axes can share a new one", level.name),
             "split it in a step of its own");
    axes.push_back({.op = level.op, .axis = level.name});
  }
  const TileOp& op = find_op(program, axes[0].op).op();
  if (axes.size() == 1 && op.axes[find_axis(op, axes[0].axis)].kind == AxisKind::Ordered)
    lift_ordered_axes_outside(program, axes[0]);
  split(program, axes, size, name);
}

void tile(TileProgram& program, const LevelNames& levels, const std::vector<int64_t>& sizes, const LevelNames& names) {
  const std::vector<Level> found = find_levels(program, levels);
  const std::string op = op_of(found);
  const LevelNames loops = names_of(found, true);
  if (!loops.empty()) find_perfect_nest(program, loops, op);
  if (!op.empty()) check_tiled_axes(find_op(program, op), found, sizes);
  for (size_t i = 0; i < found.size(); ++i) {
    if (found[i].is_loop()) {
      split_loop(find_loop(program, found[i].name).loop(), sizes[i], names[i]);
    } else {
      split(program, {{.op = op, .axis = found[i].name}}, sizes[i], names[i]);
    }
  }
  if (loops.empty()) return;
  const std::vector<TileLoop*> nest = find_perfect_nest(program, names);
  LevelNames order = names;
  for (const TileLoop* loop : nest) {
    if (std::ranges::count(names, loop->name) == 0) order.push_back(loop->name);
  }
  permute(program, nest, order, "these tiles");
}

void reorder(TileProgram& program, const LevelNames& levels) {
  const std::vector<Level> named = find_levels(program, levels);
  const std::string op = op_of(named);
  const LevelNames loops = names_of(named, true);
  if (loops.empty()) {
    reorder_axes(find_op(program, op), names_of(named, false));
    return;
  }
  std::vector<Level> order;
  for (const TileLoop* loop : find_perfect_nest(program, loops, op)) order.push_back({.name = loop->name});
  for (const Axis& axis : op.empty() ? std::vector<Axis>{} : axes_as_run(find_op(program, op).op()))
    order.push_back({.op = op, .name = axis.name});
  auto next = named.begin();
  for (Level& level : order) {
    if (std::ranges::count(named, level) > 0) level = *next++;
  }
  if (!op.empty()) reorder_axes(find_op(program, op), names_of(order, false));
  while (!order.back().is_loop()) order.pop_back();
  LevelNames names;
  names.reserve(order.size());
  for (const Level& level : order)
    names.push_back(level.is_loop() ? level.name : lift_axis(program, {.op = op, .axis = level.name}));
  permute(program, find_perfect_nest(program, names), names, "this order");
}

void fuse_levels(TileProgram& program, const LevelNames& levels, const std::string& name) {
  const std::vector<Level> found = find_levels(program, levels);
  const std::string op = op_of(found);
  if (std::ranges::none_of(found, &Level::is_loop)) {
    const Place place = find_op(program, op);
    check_fused_order(place, names_of(found, false));
    fuse_axes(place.op(), names_of(found, false), name);
    return;
  }
  LevelNames loops;
  loops.reserve(found.size());
  for (const std::string& level : levels) loops.push_back(require_loop(program, level));
  fuse_loops(program, loops, name);
}

void skew(TileProgram& program, const std::string& inner, const std::string& outer, int64_t factor) {
  find_levels(program, {inner, outer});
  const std::string outer_name = require_loop(program, outer);
  const Place place = find_loop(program, require_loop(program, inner));
  TileLoop& loop = place.loop();
  const auto along = std::ranges::find(place.loops, outer_name, &TileLoop::name);
  if (along == place.loops.end())
    refuse(fmt::format("'{}' is not around '{}'", outer, inner), "skew the inner loop along the outer one");
  require_plain_loop(loop);
  const Expr shift = (*along)->index * factor;
  loop.begin = simplify(loop.begin + shift);
  loop.end = simplify(loop.end + shift);
  const Var skewed = index_over(loop.index->name, loop.begin, loop.end);
  substitute_in(loop.body, {{loop.index, skewed - shift}});
  loop.index = skewed;
}

}  // namespace tw
