#include <algorithm>

#include "schedule/analysis/index_bounds.h"
#include "schedule/analysis/loop_totals.h"
#include "schedule/analysis/touches.h"
#include "schedule/levels.h"
#include "schedule/polyhedral/polyhedral.h"
#include "schedule/recipes/analysis.h"
#include "schedule/recipes/lane_choice.h"
#include "schedule/recipes/recipes.h"
#include "schedule/transforms.h"
#include "support/integer.h"
#include "tile/open_extents.h"

namespace tw {
namespace {

/// Less work than this is not worth the time to compile.
constexpr double kFewestCycles = 1000;
/// Of a task's work, for each element of its copies of the totals.
constexpr double kFewestCyclesPerCopy = 8;

/// Whether a turn is a scalar program, with `var`s or with branches on data.
bool is_scalar_code(const TileStatement& statement) {
  bool is_scalar = false;
  for_each_statement(statement, [&](const TileStatement& inner) {
    const auto* branch = std::get_if<TileBranch>(&inner.node);
    is_scalar = is_scalar || (branch != nullptr && contains(branch->condition, Op::Load));
    for (const TileBlock* block : blocks_of(inner))
      is_scalar = is_scalar || std::ranges::count(block->locals, BufferRole::Local, &BufferNode::role) > 0;
  });
  return is_scalar;
}

bool scatters_by_data(const TileStatement& statement) {
  bool scatters = false;
  for_each_op(statement, [&](const TileOp& op) {
    for (const Expr& subscript : op.target->operands) scatters = scatters || contains(subscript, Op::Load);
  });
  return scatters;
}

bool holds_loop(const TileBlock& block, double fewest_turns) {
  return std::ranges::any_of(block.statements, [&](const TileStatement& statement) {
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    return loop != nullptr && usual_turns(loop->begin, loop->end) >= fewest_turns;
  });
}

class ScalarLoopRecipe {
 public:
  explicit ScalarLoopRecipe(Scheduler& scheduler)
      : scheduler_(scheduler), is_open_(has_open_sizes(scheduler.program())) {}

  /// The block is a copy, since each step changes the program. It runs `repeats` times.
  void schedule(const TileBlock& block, double repeats) {
    for (const TileStatement& statement : block.statements) {
      const auto* loop = std::get_if<TileLoop>(&statement.node);
      if (const auto* op = std::get_if<TileOp>(&statement.node)) {
        share_counting(*op);
      } else if (loop == nullptr) {
        for (const TileBlock* inner : blocks_of(statement)) schedule(*inner, repeats);
      } else {
        schedule_loop(statement, repeats);
      }
    }
  }

 private:
  void schedule_loop(const TileStatement& statement, double repeats) {
    const auto& loop = std::get<TileLoop>(statement.node);
    const bool is_affine = polyhedral::is_affine(statement);
    const std::optional<std::vector<LoopTotal>> totals = find_totals(statement);
    const bool has_totals = totals && !totals->empty();
    const bool has_scattered_total =
        has_totals && std::ranges::any_of(*totals, [](const LoopTotal& total) { return !total.element; });
    if (is_affine && !is_scalar_code(statement) && (!has_totals || has_scattered_total)) {
      if (is_open_) share_whole_turns(statement, totals && !has_totals, repeats);
      return;
    }
    const double turns = usual_turns(loop.begin, loop.end);
    // The polyhedral step does more for a recurrence, or for a tensor of sums, whose order it can change.
    if (!totals || (is_affine && has_scattered_total && !scatters_by_data(statement))) {
      if (!is_affine || is_open_ || only_repeats(statement)) schedule(loop.body, repeats * turns);
      return;
    }
    LaneChoice choice = choose_lanes(statement, scheduler_.cpu());
    if (repeats * choice.cycles < kFewestCycles) return;
    for (auto& [name, lanes] : choice.loops)
      lanes = std::clamp<int64_t>(scheduler_.leeway().scale("loop_lanes", lanes), 2, kMostLanes);
    // Loops that are left without lanes may yet become axes, as those around a dot product do of a contraction.
    if (is_affine && !is_open_ && choice.loops.empty() && holds_loop(loop.body, 1)) return;
    const auto own = std::ranges::find(choice.loops, loop.name, &std::pair<std::string, int64_t>::first);
    const int64_t granule = own != choice.loops.end() ? own->second : 1;
    const bool is_uneven = turns < 4 * scheduler_.threads() && static_cast<int64_t>(turns) % scheduler_.threads() != 0;
    const bool is_plain = is_plain_index(loop.begin) && is_plain_index(loop.end);
    if (own == choice.loops.end() && (is_uneven || !is_plain) && holds_loop(loop.body, 16.0 * scheduler_.threads())) {
      schedule(loop.body, repeats * turns);
      return;
    }
    if (is_plain) share(loop.name, turns, granule, choice.cycles, *totals);
    for (const auto& [name, lanes] : choice.loops) scheduler_.step("vectorize {} by {}", name, lanes);
    scheduler_.reserve_names();
  }

  /// The polyhedral step takes no open sizes. The turns are shared if they can be, and the operations in them are left
  /// to the other recipes.
  void share_whole_turns(const TileStatement& statement, bool is_independent, double repeats) {
    const auto& loop = std::get<TileLoop>(statement.node);
    const double turns = usual_turns(loop.begin, loop.end);
    if (is_independent && turns >= 4 * scheduler_.threads() && is_plain_index(loop.begin) && is_plain_index(loop.end)) {
      share(loop.name, turns, 1, choose_lanes(statement, scheduler_.cpu()).cycles, {});
    } else {
      schedule(loop.body, repeats * turns);
    }
  }

  void share(const std::string& level, double turns, int64_t granule, double cycles,
             const std::vector<LoopTotal>& totals) {
    double copied = 0;
    for (const LoopTotal& total : totals)
      copied += total.element ? 1 : static_cast<double>(element_count(total.buffer));
    int64_t tasks = count_tasks(cycles, scheduler_.threads(), scheduler_.leeway());
    const auto pays = [&] { return cycles / static_cast<double>(tasks) >= kFewestCyclesPerCopy * copied; };
    if (!pays()) tasks = std::min<int64_t>(tasks, scheduler_.threads());
    const int64_t size = round_up(ceil_div(static_cast<int64_t>(turns), tasks), granule);
    if (!pays() || static_cast<double>(size) >= turns) return;
    const std::string outer = scheduler_.new_name(level.substr(level.find('.') + 1) + "_tasks");
    scheduler_.step("{} {} by {} as {}", totals.empty() ? "split" : "factor", level, size, outer);
    scheduler_.parallel({outer});
    scheduler_.reserve_names();
  }

  /// A histogram has no columns to share out, and integers may be added in any order with the same result.
  void share_counting(const TileOp& op) {
    const Names ordered = long_axes(op, AxisKind::Ordered);
    const std::optional<Accumulation> accumulation = accumulation_of(op);
    const Buffer& target = op.target->buffer;
    const auto reads_target = [&](const Expr& subscript) { return reads(subscript, target); };
    if (ordered.empty() || !long_axes(op, AxisKind::Parallel).empty() || op.reduction || !accumulation ||
        !is_integer(target->type) || !scatters_by_data({op}) || reads(accumulation->term, target) ||
        std::ranges::any_of(op.target->operands, reads_target) || !std::ranges::all_of(op.axes, is_steady)) {
      return;
    }
    const double cycles = choose_lanes({op}, scheduler_.cpu()).cycles;
    share(op.name + "." + ordered.front(), static_cast<double>(usual_extent(axis_named(op, ordered.front()))), 1,
          cycles, {{.buffer = target}});
  }

  Scheduler& scheduler_;
  bool is_open_;
};

}  // namespace

bool only_repeats(const TileStatement& statement) {
  const Var& index = std::get<TileLoop>(statement.node).index;
  return std::ranges::none_of(accesses_of(statement), [&](const Expr& access) { return uses(access, index); });
}

void schedule_scalar_loops(Scheduler& scheduler) {
  const TileBlock body = scheduler.program().body;
  ScalarLoopRecipe(scheduler).schedule(body, 1);
}

}  // namespace tw
