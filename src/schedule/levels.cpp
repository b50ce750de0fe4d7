#include "schedule/levels.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "expr/simplify.h"
#include "schedule/analysis/dependence.h"
#include "tile/access.h"

namespace tw {
namespace {

std::string after_dot(const std::string& text) { return text.substr(text.find('.') + 1); }

bool has_axis(const TileOp& op, const std::string& name) { return std::ranges::count(op.axes, name, &Axis::name) > 0; }

Level find_dotted_level(TileProgram& program, const std::string& text) {
  const Place place = find_op(program, text.substr(0, text.find('.')));
  const std::string name = after_dot(text);
  if (has_axis(place.op(), name)) return {.op = place.op().name, .name = name};
  std::vector<std::string> names;
  for (const TileLoop* loop : std::views::reverse(place.loops)) {
    if (after_dot(loop->name) == name || loop->index->name == name) return {.name = loop->name};
    names.insert(names.begin(), after_dot(loop->name));
  }
  for (const Axis& axis : place.op().axes) names.push_back(axis.name);
  refuse(fmt::format("'{}' has no axis '{}'", place.op().name, name), list_choices(names));
}

std::vector<Level> all_levels(const TileProgram& program) {
  std::vector<Level> levels;
  for (const TileStatement& root : program.body.statements) {
    for_each_statement(root, [&](const TileStatement& statement) {
      if (const auto* loop = std::get_if<TileLoop>(&statement.node)) levels.push_back({.name = loop->name});
      const auto* op = std::get_if<TileOp>(&statement.node);
      if (op == nullptr) return;
      for (const Axis& axis : op->axes) levels.push_back({.op = op->name, .name = axis.name});
    });
  }
  return levels;
}

Level find_bare_level(TileProgram& program, const std::string& name) {
  if (is_loop_name(program, name)) return {.name = name};
  std::vector<std::string> all;
  std::vector<std::string> matches;
  std::optional<Level> match;
  for (const Level& level : all_levels(program)) {
    all.push_back(level.text());
    if (after_dot(level.text()) != name) continue;
    if (std::ranges::count(matches, level.text()) == 0) matches.push_back(level.text());
    match = level;
  }
  if (matches.size() == 1) return *match;
  if (matches.empty()) refuse(fmt::format("no loop or axis is named '{}'", name), list_choices(all));
  refuse(fmt::format("several axes are named '{}'", name), list_choices(matches));
}

/// Lifts the axes that run outside this one and have several turns.
void lift_axes_outside(TileProgram& program, const AxisName& name) {
  for (const Axis& axis : axes_as_run(find_op(program, name.op).op())) {
    if (axis.name == name.axis) return;
    if (axis.largest_extent() > points_per_turn(axis)) lift_axis(program, {.op = name.op, .axis = axis.name});
  }
}

/// Splits an axis into a loop that is named as the axis is.
std::string split_in_place(TileProgram& program, const AxisName& axis, int64_t size) {
  std::string name = axis.op + "." + axis.axis;
  while (is_statement_name(program, name)) name += '\'';
  split(program, {axis}, size, name);
  return name;
}

FreeAxis free_ordered_axis(TileProgram& program, const AxisName& name, int64_t count) {
  const Place place = find_op(program, name.op);
  const Axis axis = place.op().axes[find_axis(place.op(), name.axis)];
  if (axis.kind != AxisKind::Ordered) return {.axis = name};
  std::vector<Expr> outer = ordered_indices(place.op().axes);
  outer.erase(std::ranges::find(outer, axis.index), outer.end());
  const auto conflict_within = [&](const std::vector<Expr>& keys) {
    return find_dependence(place,
                           [&](const TouchPair& pair) { return both(pair.agrees(keys), pair.rises({axis.index})); });
  };
  // The points may be free of each other anywhere, or in one turn of the outer axes, or only as near as `count`.
  if (conflict_within({})) {
    const bool is_free_in_a_turn = !outer.empty() && !conflict_within(outer);
    outer.push_back(floor_div(axis.index, count));
    if (const std::optional<std::string> words = is_free_in_a_turn ? std::nullopt : conflict_within(outer)) {
      return {.obstacle = *words, .hint = independence_hint(place.statement())};
    }
    lift_ordered_axes_outside(program, name);
    if (!is_free_in_a_turn) split_in_place(program, name, count);
  }
  TileOp& op = find_op(program, name.op).op();
  op.axes[find_axis(op, name.axis)].kind = AxisKind::Parallel;
  return {.axis = name};
}

/// Whether the operation could run the turns of a loop as terms of one reduction.
bool accumulates_over(const TileOp& op, const TileLoop& loop) {
  const std::optional<Accumulation> accumulation = accumulation_of(op);
  return accumulation && !op.atomic && (!op.reduction || only_adds_terms(op)) && !uses(op.target, loop.index) &&
         !reads(accumulation->term, op.target->buffer) && ordered_indices(op.axes).empty() &&
         !contains(op.target, Op::Checked) && is_always_in_range(op.target);
}

bool fits_as_axis(const TileOp& op, const TileLoop& loop, const std::string& name) {
  const auto varies = [&](const Axis& axis) { return uses(axis.extent, loop.index); };
  const bool counts_turns =
      op.reduction && (uses(op.reduction->first, loop.index) || uses(op.reduction->last, loop.index));
  return !op.instruction && std::ranges::none_of(op.axes, varies) && !counts_turns && !has_axis(op, name);
}

TileOp with_loop_as_axis(TileOp op, const TileLoop& loop, const std::string& name, AxisKind kind) {
  if (kind == AxisKind::Reduce && !op.reduction) {
    const Accumulation accumulation = *accumulation_of(op);
    op.value = accumulation.term;
    op.reduction = plain_reduction(accumulation.kind, op.value.type());
    op.reduction->first = bool_constant(false);
  }
  for (Axis& axis : op.axes) {
    if (!uses(axis.origin, loop.index)) continue;
    axis.origin = index_constant(0);
    axis.whole = 0;
  }
  op.axes.insert(op.axes.begin(), make_axis(name, maximum(loop.end - loop.begin, index_constant(0)), kind));
  substitute_in(op, {{loop.index, op.axes.front().index + loop.begin}});
  return op;
}

/// Makes a loop, and those inside it, into axes of the one operation that they hold.
FreeAxis sink_loop(const Place& place, const std::string& name) {
  const TileLoop& loop = place.loop();
  if (!is_plain_loop(loop))
    return {.obstacle = "it is already shared out or unrolled", .hint = "move this step before that one"};
  if (!is_plain_index(loop.begin) || !is_plain_index(loop.end)) {
    return {.obstacle = "its bounds depend on data",
            .hint = "choose a loop whose bounds use sizes and outer indices alone"};
  }
  const auto misfit = [&] {
    if (const std::optional<std::string> words = find_carried_dependence(place))
      return FreeAxis{.obstacle = *words, .hint = independence_hint(place.statement())};
    return FreeAxis{.obstacle = "it is not a plain loop around one operation whose extents stay the same",
                    .hint =
                        "move this step before any that adds to the loop, or choose an innermost loop: `split`, "
                        "`reorder` and `distribute` can make one"};
  };
  if (loop.body.statements.size() != 1 || !loop.body.locals.empty()) return misfit();
  if (const TileLoop* inner = only_loop_in(place.loop())) {
    if (!sink_loop(place.inside(0), after_dot(inner->name)).axis) return misfit();
  }
  const auto* op = std::get_if<TileOp>(&loop.body.statements.front().node);
  if (op == nullptr || !fits_as_axis(*op, loop, name)) return misfit();
  const bool is_reduced = accumulates_over(*op, loop);
  if (!is_reduced && find_carried_dependence(place)) return misfit();
  place.statement().node = with_loop_as_axis(*op, loop, name, is_reduced ? AxisKind::Reduce : AxisKind::Parallel);
  return {.axis = AxisName{.op = place.op().name, .axis = name}};
}

}  // namespace

Level find_level(TileProgram& program, const std::string& text) {
  return text.find('.') == std::string::npos ? find_bare_level(program, text) : find_dotted_level(program, text);
}

std::vector<Level> find_levels(TileProgram& program, const std::vector<std::string>& texts) {
  std::vector<Level> levels;
  for (const std::string& text : texts) {
    const Level level = find_level(program, text);
    if (std::ranges::count(levels, level) > 0)
      refuse(fmt::format("'{}' is named twice", after_dot(text)), "name each loop or axis once");
    levels.push_back(level);
  }
  return levels;
}

std::vector<Axis> axes_as_run(const TileOp& op) {
  std::vector<Axis> axes = op.axes;
  if (!op.keeps_order)
    std::ranges::stable_partition(axes, [](const Axis& axis) { return axis.kind != AxisKind::Reduce; });
  return axes;
}

int64_t points_per_turn(const Axis& axis) { return int64_t{axis.lanes} * axis.threads * axis.unroll; }

std::string lift_axis(TileProgram& program, const AxisName& axis) {
  const TileOp& before = find_op(program, axis.op).op();
  const size_t position = find_axis(before, axis.axis);
  const int64_t points = points_per_turn(before.axes[position]);
  std::string name = split_in_place(program, axis, points);
  std::vector<Axis>& axes = find_op(program, axis.op).op().axes;
  if (points == 1) axes.erase(axes.begin() + static_cast<ptrdiff_t>(position));
  return name;
}

std::string require_loop(TileProgram& program, const std::string& text) {
  const Level level = find_level(program, text);
  // An axis with lanes stays behind when it is lifted, under the name of its loop.
  if (level.is_loop() || is_statement_name(program, level.text())) return level.text();
  const AxisName axis{.op = level.op, .axis = level.name};
  lift_axes_outside(program, axis);
  return lift_axis(program, axis);
}

void lift_ordered_axes_outside(TileProgram& program, const AxisName& axis) {
  std::optional<AxisName> last;
  for (const Axis& other : find_op(program, axis.op).op().axes) {
    if (other.name == axis.axis) break;
    if (other.kind == AxisKind::Ordered && other.largest_extent() > 1) last = {.op = axis.op, .axis = other.name};
  }
  if (!last) return;
  lift_axes_outside(program, *last);
  lift_axis(program, *last);
}

FreeAxis free_axis(TileProgram& program, const std::string& text, int64_t count) {
  const Level level = find_level(program, text);
  if (!level.is_loop()) return free_ordered_axis(program, {.op = level.op, .axis = level.name}, count);
  const Place place = find_loop(program, level.name);
  TileStatement before = place.statement();
  FreeAxis result = sink_loop(place, after_dot(text));
  if (!result.axis) place.statement() = std::move(before);
  return result;
}

AxisName require_free_axis(TileProgram& program, const std::string& text, int64_t count, std::string_view action) {
  const FreeAxis result = free_axis(program, text, count);
  if (!result.axis) refuse(fmt::format("'{}' cannot be {}: {}", text, action, result.obstacle), result.hint);
  return *result.axis;
}

bool is_plain_loop(const TileLoop& loop) {
  return !loop.parallel && loop.binding == Binding::None && loop.stages == 1 && loop.unroll == 1 && loop.lanes == 1;
}

TileLoop* only_loop_in(TileLoop& loop) {
  if (loop.body.statements.size() != 1 || !loop.body.locals.empty()) return nullptr;
  return std::get_if<TileLoop>(&loop.body.statements.front().node);
}

}  // namespace tw
