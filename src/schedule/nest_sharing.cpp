#include <fmt/core.h>

#include <algorithm>

#include "expr/interval.h"
#include "expr/open_size.h"
#include "expr/simplify.h"
#include "schedule/analysis/dependence.h"
#include "schedule/nest_transforms.h"
#include "support/integer.h"
#include "tile/loop_analysis.h"
#include "tile/rewrite_block.h"

// The steps that say how the turns of a loop are run.

namespace tw {
namespace {

/// Each copy of a loop's body is code of its own, with all the points that its operations unroll.
constexpr int64_t kMostBodyCopies = 64;

/// Finds or makes the loop of a level, and makes it ready to run its turns at once.
Place find_shareable_loop(TileProgram& program, const std::string& level) {
  const Level found = find_level(program, level);
  if (!found.is_loop()) {
    // A reduction's refusal should name its terms, and not a target that cannot hold their partial sum.
    const Place place = find_op(program, found.op);
    const Axis& axis = place.op().axes[find_axis(place.op(), found.name)];
    if (axis.kind == AxisKind::Reduce && !can_carry_partials(place.op())) {
      require_no_dependence(
          place, [&](const TouchPair& pair) { return pair.rises({axis.index}); },
          fmt::format("the turns of '{}' cannot run at once", level), independence_hint(place.statement()));
    }
  }
  Place place = find_loop(program, require_loop(program, level));
  // A loop that `split` made of a parallel axis is ready, however many turns it has.
  const bool is_ready = place.loop().independent && is_integer_constant(place.loop().begin, 0);
  if (!is_ready || !is_plain_loop(place.loop())) require_plain_loop(place.loop());
  if (buffers_written_by(place.statement()).empty())
    refuse(fmt::format("'{}' does nothing at these sizes", level), "leave this step out");
  require_independent_turns(place);
  place.loop().independent = true;
  count_from_zero(place);
  return place;
}

int64_t most_copies_in(const TileStatement& statement) {
  int64_t most = 1;
  for (const TileBlock* block : blocks_of(statement)) {
    for (const TileStatement& inner : block->statements) most = std::max(most, most_copies_in(inner));
  }
  const auto* loop = std::get_if<TileLoop>(&statement.node);
  return loop != nullptr ? most * loop->unroll : most;
}

void unroll_loop(const Place& place, int64_t count) {
  TileLoop& loop = place.loop();
  require_plain_loop(loop);
  count = std::min(count, std::max<int64_t>(simplify(loop.end - loop.begin)->range.highest, 1));
  int64_t copies = saturating_mul(count, most_copies_in(place.statement()));
  for (const TileLoop* outer : place.loops) copies = saturating_mul(copies, outer->unroll);
  if (copies > kMostBodyCopies) {
    refuse(fmt::format("the body of '{}' would be copied {} times in all; the limit is {}", loop.name, copies,
                       kMostBodyCopies),
           "unroll it less");
  }
  loop.unroll = static_cast<int>(count);
}

}  // namespace

void require_independent_turns(const Place& place) {
  const std::optional<std::string> words = find_carried_dependence(place);
  if (!words) return;
  refuse(fmt::format("the turns of '{}' cannot run at once: {}", place.loop().name, *words),
         independence_hint(place.statement()));
}

void count_from_zero(const Place& place) {
  TileLoop& loop = place.loop();
  if (is_integer_constant(loop.begin, 0) && loop.end->range.lowest >= 0) return;
  const Expr zero = index_constant(0);
  const Expr turns = simplify(loop.end - loop.begin);
  const int64_t most = IndexSolver().highest_value(conditions_at(place), turns);
  loop.end = simplify(maximum(minimum(turns, index_constant(most)), zero));
  const Var turn = make_var(loop.index->name, ScalarType::I64, index_range(zero, loop.end));
  substitute_in(loop.body, {{loop.index, loop.begin + turn}});
  loop.index = turn;
  loop.begin = zero;
}

void parallelize(TileProgram& program, const std::vector<std::string>& levels) {
  for (const std::string& level : levels) {
    const Place place = find_shareable_loop(program, level);
    TileLoop& loop = place.loop();
    const bool joins_a_nest = level != levels.front() || std::ranges::any_of(place.loops, &TileLoop::parallel);
    if (has_parallel_loop(place.statement()))
      refuse(fmt::format("'{}' already has a parallel loop inside", level), "name the loops outermost first");
    const bool fills_parent = !place.loops.empty() && place.loops.back()->parallel &&
                              only_loop_in(*place.loops.back()) == &loop && is_fixed_in_call(loop.end);
    if (joins_a_nest && !fills_parent) {
      refuse(fmt::format("'{}' is not the whole body of a parallel loop, with a constant count", level),
             "name all the loops down to it, outermost first, or leave it out");
    }
    loop.parallel = true;
  }
}

void bind(TileProgram& program, const std::vector<std::string>& levels, Binding binding) {
  for (const std::string& level : levels) find_shareable_loop(program, level).loop().binding = binding;
}

void unroll_level(TileProgram& program, const std::string& level, int64_t count) {
  if (const std::optional<AxisName> axis = free_axis(program, level, count).axis) {
    unroll(find_op(program, axis->op).op(), axis->axis, count);
  } else {
    unroll_loop(find_loop(program, require_loop(program, level)), count);
  }
}

}  // namespace tw
