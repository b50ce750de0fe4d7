#include <algorithm>
#include <span>
#include <unordered_set>

#include "expr/simplify.h"
#include "schedule/levels.h"
#include "schedule/polyhedral/polyhedral.h"
#include "schedule/recipes/recipes.h"
#include "schedule/recipes/shaping.h"
#include "schedule/transforms.h"
#include "support/integer.h"

namespace tw {
namespace {

/// Less work than this is over before a better order could matter, and is not worth the time to compile.
constexpr double kFewestPoints = 1 << 14;

double turns_of(const Expr& begin, const Expr& end) {
  return std::max(static_cast<double>(simplify(end - begin)->range.highest), 0.0);
}

/// The sum of a figure over all turns, as if each loop always had its most.
double total_over(const TileStatement& statement, const std::function<double(const TileOp&)>& figure) {
  if (const auto* op = std::get_if<TileOp>(&statement.node)) return figure(*op);
  double total = 0;
  for (const TileBlock* block : blocks_of(statement)) {
    for (const TileStatement& inner : block->statements) total += total_over(inner, figure);
  }
  const auto* loop = std::get_if<TileLoop>(&statement.node);
  return loop != nullptr ? total * turns_of(loop->begin, loop->end) : total;
}

double count_points(const TileOp& op) {
  double terms = 1;
  for (const Expr& reduction : collect(op.value, Op::Reduce))
    terms = std::max(terms, turns_of(reduction[1], reduction[2]));
  return static_cast<double>(point_count(op)) * terms;
}

/// Whether the other recipes would leave it in the order written.
bool needs_new_order(const TileStatement& statement) {
  const auto* op = std::get_if<TileOp>(&statement.node);
  if (op == nullptr) return std::holds_alternative<TileLoop>(statement.node);
  if (contains(op->target, Op::Checked) ||
      std::ranges::any_of(op->target->operands, [](const Expr& subscript) { return contains(subscript, Op::Load); }))
    return false;
  const auto varies = [](const Expr& reduction) {
    const Expr length = simplify(reduction[2] - reduction[1]);
    return !contains(length, Op::Load) && !as_integer(length) && !is_arg_reduction(reduction->reduction);
  };
  return !long_axes(*op, AxisKind::Ordered).empty() ||
         (!op->reduction && std::ranges::any_of(collect(op->value, Op::Reduce), varies));
}

bool is_update(const TileStatement& statement) {
  const auto* op = std::get_if<TileOp>(&statement.node);
  return op != nullptr &&
         std::ranges::none_of(op->axes, [](const Axis& axis) { return axis.kind == AxisKind::Ordered; }) &&
         (op->target->buffer->role == BufferRole::InOut ||
          (op->reduction && is_integer_constant(op->reduction->first, 0)));
}

/// Whether two operations pass over one large tensor, and do little with each element.
bool repeats_a_pass(std::span<const TileStatement> run, const CpuDescription& cpu) {
  std::vector<Buffer> passed;
  for (const TileStatement& statement : run) {
    const auto* op = std::get_if<TileOp>(&statement.node);
    if (op == nullptr || is_contraction(*op)) continue;
    const std::vector<Buffer> earlier = passed;
    for (const Expr& access : touched_by(*op)) {
      if (footprint(*op, access) <= cpu.l2_bytes / bytes_of(access.type())) continue;
      if (std::ranges::count(earlier, access->buffer) > 0) return true;
      passed.push_back(access->buffer);
    }
  }
  return false;
}

/// Sweeps over planes that stay in the last cache gain less from tiles in time than a wavefront's idle threads lose.
bool sweeps_in_cache(const TileStatement& statement, const Scheduler& scheduler) {
  const auto* loop = std::get_if<TileLoop>(&statement.node);
  const auto is_sweep = [](const TileStatement& inner) {
    const auto* op = std::get_if<TileOp>(&inner.node);
    return op != nullptr && long_axes(*op, AxisKind::Parallel).size() > 1 && long_axes(*op, AxisKind::Ordered).empty();
  };
  if (loop == nullptr || scheduler.threads() == 1 || !std::ranges::all_of(loop->body.statements, is_sweep) ||
      !only_repeats(statement)) {
    return false;
  }
  std::unordered_set<Buffer> buffers;
  int64_t bytes = 0;
  for (const Expr& access : accesses_of(statement)) {
    if (buffers.insert(access->buffer).second) bytes = saturating_add(bytes, bytes_of(access->buffer));
  }
  return scheduler.leeway().flip("plain_sweeps", bytes <= scheduler.cpu().l3_bytes / 2);
}

const std::string& name_of(const TileStatement& statement) {
  const auto* op = std::get_if<TileOp>(&statement.node);
  return op != nullptr ? op->name : std::get<TileLoop>(statement.node).name;
}

/// None, for a loop that an earlier recipe has given to threads or lanes.
std::vector<const TileBlock*> unshaped_blocks_of(const TileStatement& statement) {
  const auto* loop = std::get_if<TileLoop>(&statement.node);
  return loop == nullptr || is_plain_loop(*loop) ? blocks_of(statement) : std::vector<const TileBlock*>{};
}

/// Adds the first and the last statement of each run that is worth a step.
void find_regions(const TileBlock& block, const Scheduler& scheduler,
                  std::vector<std::pair<std::string, std::string>>& regions) {
  const auto belongs = [&](const TileStatement& statement) {
    return (needs_new_order(statement) || is_update(statement)) && !sweeps_in_cache(statement, scheduler) &&
           polyhedral::is_affine(statement);
  };
  for (auto first = block.statements.begin(); first != block.statements.end();) {
    const auto end = total_over(*first, count_points) < kFewestPoints
                         ? first
                         : std::find_if_not(first, block.statements.end(), belongs);
    if (end == first) {
      for (const TileBlock* inner : unshaped_blocks_of(*first)) find_regions(*inner, scheduler, regions);
      ++first;
      continue;
    }
    if (std::any_of(first, end, needs_new_order) || repeats_a_pass({first, end}, scheduler.cpu()))
      regions.emplace_back(name_of(*first), name_of(*(end - 1)));
    first = end;
  }
}

/// Adds each outermost nest of independent loops whose work pays for a launch.
void find_launches(const TileBlock& block, const Scheduler& scheduler, std::vector<Names>& launches) {
  for (const TileStatement& statement : block.statements) {
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    if (loop == nullptr || !loop->independent || turns_of(loop->begin, loop->end) < 2 || !is_plain_loop(*loop)) {
      for (const TileBlock* inner : unshaped_blocks_of(statement)) find_launches(*inner, scheduler, launches);
      continue;
    }
    const double cycles = total_over(statement, [&](const TileOp& op) { return estimate_cycles(op, scheduler.cpu()); });
    // Bounds that vary make the usual launch smaller than the largest.
    if (count_tasks(as_integer(loop->end) ? cycles : cycles / 2, scheduler.threads()) == 1) continue;
    Names& nest = launches.emplace_back(Names{loop->name});
    while (loop->body.statements.size() == 1 && loop->body.locals.empty()) {
      loop = std::get_if<TileLoop>(&loop->body.statements.front().node);
      if (loop == nullptr || !loop->independent || !as_integer(loop->end)) break;
      nest.push_back(loop->name);
    }
  }
}

}  // namespace

Names schedule_loop_nests(Scheduler& scheduler) {
  std::vector<std::pair<std::string, std::string>> regions;
  find_regions(scheduler.program().body, scheduler, regions);
  if (regions.empty()) return {};
  for (const auto& [first, last] : regions) {
    scheduler.step("polyhedral {}{} cache {} threads {}", first, first == last ? "" : " to " + last,
                   scheduler.leeway().scale("nest_cache", std::max<int64_t>(scheduler.cpu().l2_bytes / 2, 1),
                                            {6, 25, 50, 100, 200, 400, 1600}),
                   scheduler.threads());
  }
  scheduler.reserve_names();
  std::vector<Names> launches;
  find_launches(scheduler.program().body, scheduler, launches);
  for (const Names& loops : launches) scheduler.parallel(loops);
  Names ops;
  for (const TileStatement& statement : scheduler.program().body.statements)
    for_each_op(statement, [&](const TileOp& op) { ops.push_back(op.name); });
  Names done;
  std::ranges::copy_if(ops, std::back_inserter(done),
                       [&](const std::string& op) { return schedule_tile_map(scheduler, op); });
  return done;
}

}  // namespace tw
