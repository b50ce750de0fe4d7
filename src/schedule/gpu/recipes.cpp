#include "schedule/gpu/recipes.h"

#include <fmt/format.h>

#include <algorithm>

#include "expr/buffer_bytes.h"
#include "schedule/gpu/cuts.h"
#include "schedule/gpu/thread_transforms.h"
#include "support/integer.h"
#include "tile/block_size.h"
#include "tile/loop_analysis.h"

namespace tw {
namespace {

/// One block does this many points in less time than it takes to launch others.
constexpr int64_t kMostPointsWithoutLaunch = 16384;
/// Operations with fewer points than a warp has threads leave a turn of their loop to one thread.
constexpr int64_t kMostPointsOfOneThread = kWarpThreads;
/// What a turn of a loop counts as, in points, however little it does.
constexpr int64_t kPointsPerTurn = 16;
/// A contraction this large is faster as a launch in each turn of a loop than in the plain loops of a block.
constexpr int64_t kFewestLaunchedProducts = int64_t{1} << 24;
/// Definitions up to this size and cost are worked out again by a large reader, and scalars at any cost.
constexpr int64_t kLargestInlinedTree = 200;
constexpr int64_t kDearestInlinedTable = 4;
constexpr int64_t kTurnsPerBlock = 128;

int64_t count_turns(const TileLoop& loop) { return std::max<int64_t>((loop.end - loop.begin)->range.highest, 0); }

bool can_batch(const TileStatement& statement) {
  const auto& loop = std::get<TileLoop>(statement.node);
  return has_static_bounds(loop) && count_turns(loop) > 1 && !buffers_written_by(statement).empty() &&
         has_independent_turns(statement);
}

/// The points in all the turns of the block's largest nest.
int64_t count_all_work(const TileBlock& block) {
  int64_t most = 0;
  for (const TileStatement& statement : block.statements) {
    if (const auto* op = std::get_if<TileOp>(&statement.node)) most = std::max(most, point_count(*op));
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    for (const TileBlock* inner : blocks_of(statement))
      most = std::max(most, saturating_mul(count_all_work(*inner), loop != nullptr ? count_turns(*loop) : 1));
  }
  return most;
}

/// The most points of an operation in the block, and with `counts_loops` of a loop's independent turns too.
int64_t count_parallel_work(const TileBlock& block, bool counts_loops) {
  int64_t most = 0;
  for (const TileStatement& statement : block.statements) {
    int64_t work = 0;
    for (const TileBlock* inner : blocks_of(statement))
      work = std::max(work, count_parallel_work(*inner, counts_loops));
    if (const auto* op = std::get_if<TileOp>(&statement.node)) {
      work = can_be_atomic(*op)
                 ? point_count(*op)
                 : saturating_mul(point_count(*op, AxisKind::Parallel), point_count(*op, AxisKind::Reduce));
    }
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    if (counts_loops && loop != nullptr && can_batch(statement)) {
      // The tiles of a wavefront are few and narrow, but long.
      if (loop->independent) work = std::max(work, count_all_work(loop->body));
      work = saturating_mul(std::max(work, kPointsPerTurn), count_turns(*loop));
    }
    most = std::max(most, work);
  }
  return most;
}

bool has_large_contraction(const GpuSite& site, const TileBlock& block) {
  bool found = false;
  for (const TileStatement& statement : block.statements) {
    for_each_op(statement, [&](const TileOp& op) {
      found = found || (point_count(op) >= kFewestLaunchedProducts && suits_gpu_contraction(op, site.options));
    });
  }
  return found;
}

int64_t count_local_bytes(const TileBlock& block) {
  int64_t bytes = 0;
  for (const Buffer& local : block.locals) bytes = saturating_add(bytes, bytes_of(local));
  for (const TileStatement& statement : block.statements) {
    for (const TileBlock* inner : blocks_of(statement)) bytes = saturating_add(bytes, count_local_bytes(*inner));
  }
  return bytes;
}

/// `site` for the statements of a block inside a loop or a branch.
GpuSite site_inside(GpuSite site, const TileBlock& block, bool host_can_follow, bool is_premise) {
  site.has_grid = site.has_grid && host_can_follow && count_parallel_work(block, true) > kMostPointsWithoutLaunch;
  site.is_nested = true;
  site.has_premises = site.has_premises || is_premise;
  return site;
}

/// Makes the scattered updates in a loop atomic, if nothing else ties its turns together. Changes `statement` likewise.
void free_turns(const GpuSite& site, TileStatement& statement) {
  TileStatement freed = statement;
  Names updates;
  std::unordered_set<Buffer> locals;
  const std::function<void(TileStatement&)> free = [&](TileStatement& inner) {
    for (TileBlock* block : blocks_of(inner)) {
      locals.insert(block->locals.begin(), block->locals.end());
      std::ranges::for_each(block->statements, free);
    }
    auto* op = std::get_if<TileOp>(&inner.node);
    if (op == nullptr || locals.contains(op->target->buffer) || !site.may_be_atomic(*op)) return;
    if (is_float(op->target.type()) && !contains(element_offset(op->target), Op::Load)) return;
    make_atomic(*op);
    updates.push_back(op->name);
  };
  free(freed);
  if (updates.empty() || count_turns(std::get<TileLoop>(freed.node)) < kWarpThreads || !can_batch(freed)) return;
  for (const std::string& name : updates) site.scheduler.step("atomic {}", name);
  statement = std::move(freed);
}

void schedule_block(const GpuSite& site, const TileBlock& block) {
  for (const TileStatement& statement : block.statements) schedule_gpu_statement(site, statement);
}

/// Gives the independent turns of a nest a thread or a block each. Does nothing if its operations are better launched.
bool share_turns(const GpuSite& site, const TileLoop& outermost) {
  Names nest = {outermost.name};
  const TileLoop* innermost = &outermost;
  int64_t turns = count_turns(outermost);
  for (const TileStatement* inner = find_mergeable_loop(outermost); inner != nullptr && can_batch(*inner);
       inner = find_mergeable_loop(*innermost)) {
    innermost = &std::get<TileLoop>(inner->node);
    nest.push_back(innermost->name);
    turns = saturating_mul(turns, count_turns(*innermost));
  }
  const int64_t work = count_parallel_work(innermost->body, turns < site.busy_threads());
  const bool takes_threads = work <= kMostPointsOfOneThread;
  const bool takes_blocks =
      site.has_grid && !has_large_contraction(site, innermost->body) &&
      (site.options.stages_data || count_local_bytes(innermost->body) <= site.scheduler.gpu().shared_bytes / 2) &&
      (turns >= site.multiprocessors() / 2 || work <= kMostPointsWithoutLaunch);
  if ((!takes_threads && !takes_blocks) || turns > INT64_MAX / 16) return false;

  const bool is_one_block = takes_threads && (!site.has_grid || turns <= site.usual_threads());
  // Few turns go in small blocks, so that more multiprocessors have one.
  const int64_t spread_thin =
      std::clamp<int64_t>(power_below(turns / site.multiprocessors()), kWarpThreads, kTurnsPerBlock);
  const int64_t size = !takes_threads ? 1
                       : is_one_block
                           ? site.usual_threads()
                           : std::min(site.scheduler.leeway().scale("loop_threads", spread_thin, {50, 100, 200, 400}),
                                      site.most_threads());
  const std::string batches = site.scheduler.new_name(outermost.name + "_batch");
  site.scheduler.step("batch {} by {} as {}", fmt::join(nest, " "), size, batches);
  if (!is_one_block) site.scheduler.parallel({batches});
  if (takes_threads) {
    site.scheduler.step("bind {} to threads", outermost.name);
  } else {
    schedule_block(site.in_one_block(), site.scheduler.loop(batches).body);
  }
  return true;
}

/// A launch for a scalar or a small table costs more than working it out wherever it is read.
void inline_small_definitions(const GpuSite& site) {
  const TileProgram& program = site.scheduler.program();
  const auto is_given = [](const Expr& access) { return access->buffer->role == BufferRole::Input; };
  const auto takes_it = [&](const TileOp* reader) { return !is_contraction(*reader); };
  for (size_t position = 0; position < program.body.statements.size();) {
    const auto* op = std::get_if<TileOp>(&program.body.statements[position].node);
    const bool is_small = op != nullptr && !op->reduction && point_count(*op) <= kMostPointsWithoutLaunch &&
                          op->value->tree_size <= kLargestInlinedTree &&
                          (point_count(*op) == 1 || arithmetic_cost(op->value) <= kDearestInlinedTable) &&
                          std::ranges::all_of(collect(op->value, Op::Load), is_given);
    const std::vector<const TileOp*> readers =
        is_small ? find_inlinable_readers(program, position) : std::vector<const TileOp*>();
    const auto is_large = [](const TileOp* reader) { return point_count(*reader) > kMostPointsWithoutLaunch; };
    if (std::ranges::any_of(readers, is_large) && std::ranges::all_of(readers, takes_it)) {
      site.scheduler.step("inline {}", std::string(op->name));
    } else {
      ++position;
    }
  }
}

}  // namespace

void schedule_gpu_statement(const GpuSite& site, TileStatement statement) {
  if (const auto* op = std::get_if<TileOp>(&statement.node)) {
    schedule_gpu_op(site, op->name);
  } else if (std::holds_alternative<TileBranch>(statement.node)) {
    for (const TileBlock* block : blocks_of(statement)) {
      schedule_block(site_inside(site, *block, has_stable_condition(statement), true), *block);
    }
  } else {
    if (!can_batch(statement)) free_turns(site, statement);
    const auto& loop = std::get<TileLoop>(statement.node);
    if (can_batch(statement) && share_turns(site, loop)) return;
    const bool varies = !as_integer(loop.begin) || !as_integer(loop.end);
    schedule_block(site_inside(site, loop.body, has_static_bounds(loop), varies), loop.body);
  }
}

Schedule schedule_for_gpu(TileProgram& program, const Target& target, const GpuRecipeOptions& options) {
  checked_block_size("the tile", options.tile.threads, target.gpu);
  Scheduler scheduler(program, target, 1, options.holes);
  const GpuSite site{.scheduler = scheduler, .options = options};
  std::unordered_set<std::string> chained;
  if (options.tile.threads.empty()) inline_small_definitions(site);
  scheduler.number_operations();
  const std::vector<TileStatement> statements = program.body.statements;
  if (options.tile.threads.empty() && options.stages_data) {
    if (options.fuses_online) chained = schedule_gpu_online(site);
    chained.merge(schedule_gpu_chains(site));
  }
  for (const TileStatement& statement : statements) {
    const auto* op = std::get_if<TileOp>(&statement.node);
    if (op != nullptr && chained.contains(op->name)) continue;
    for (const TileStatement& part : reorder_loop_nests(site, statement)) schedule_gpu_statement(site, part);
  }
  return scheduler.take_steps();
}

}  // namespace tw
