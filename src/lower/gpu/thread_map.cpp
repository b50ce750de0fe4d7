#include "lower/gpu/thread_map.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "expr/simplify.h"
#include "lower/gpu/kernel_builder.h"
#include "support/integer.h"
#include "tile/block_size.h"

namespace tw {
namespace {

int threads_of_op(const TileOp& op, const GpuDescription& gpu) {
  std::vector<int64_t> counts;
  for (const Axis& axis : std::views::reverse(op.axes)) {
    if (axis.threads > 1) counts.push_back(axis.threads);
  }
  return checked_block_size(fmt::format("'{}'", op.name), counts, gpu);
}

int threads_of_loop(const TileLoop& loop, const GpuDescription& gpu) {
  if (loop.binding != Binding::Threads) {
    fail(Code::Schedule, fmt::format("'{}' is bound to warps, but nothing in it has a matrix instruction", loop.name),
         {}, "bind it to `threads`, or share the operations in it by `spread`");
  }
  const std::vector<const TileLoop*> nest = bound_nest(loop);
  const auto refuse_sharing = [&](const TileStatement& statement) {
    const auto* op = std::get_if<TileOp>(&statement.node);
    const auto* inner = std::get_if<TileLoop>(&statement.node);
    const bool is_shared = op != nullptr ? threads_of_op(*op, gpu) > 1
                                         : inner != nullptr && (inner->parallel || inner->binding != Binding::None);
    if (!is_shared) return;
    fail(Code::Schedule,
         fmt::format("one thread runs a turn of '{}', so '{}' cannot be shared out inside it", nest.back()->name,
                     op != nullptr ? op->name : inner->name),
         {}, "leave out one of the two steps");
  };
  for (const TileStatement& statement : nest.back()->body.statements) for_each_statement(statement, refuse_sharing);
  std::vector<int64_t> counts;
  counts.reserve(nest.size());
  for (const TileLoop* inner : std::views::reverse(nest)) counts.push_back(most_turns(*inner));
  return checked_block_size(fmt::format("'{}'", loop.name), counts, gpu);
}

}  // namespace

Expr ThreadDigit::of(const Expr& thread) const { return simplify(floor_mod(floor_div(thread, stride), count)); }

ThreadMap map_threads(const TileOp& op) {
  ThreadMap map(op.axes.size());
  int64_t stride = 1;
  for (size_t position = map.size(); position-- > 0;) {
    const Axis& axis = op.axes[position];
    // The index of an axis with one point has been folded away.
    if (axis.largest_extent() <= 1) continue;
    const int64_t needed = ceil_div(axis.largest_extent(), int64_t{axis.lanes} * axis.threads);
    map[position] = {.digit = {.stride = axis.threads > 1 ? stride : 1, .count = axis.threads},
                     .lanes = axis.lanes,
                     .vectors = std::min<int64_t>(axis.unroll, needed)};
    stride *= axis.threads;
  }
  return map;
}

std::vector<ThreadDigit> digits_of(const TileOp& op, const ThreadMap& map, bool reduced) {
  std::vector<ThreadDigit> digits;
  for (size_t position = 0; position < map.size(); ++position) {
    const ThreadDigit& digit = map[position].digit;
    if (digit.count > 1 && (op.axes[position].kind == AxisKind::Reduce) == reduced) digits.push_back(digit);
  }
  return digits;
}

int64_t count_threads(const std::vector<ThreadDigit>& digits) {
  int64_t count = 1;
  for (const ThreadDigit& digit : digits) count *= digit.count;
  return count;
}

bool are_separate(std::vector<ThreadDigit> digits, int64_t threads) {
  std::ranges::sort(digits, {}, &ThreadDigit::stride);
  int64_t covered = 1;
  for (const ThreadDigit& digit : digits) {
    if (digit.stride % covered != 0) return false;
    covered = digit.stride * digit.count;
  }
  return covered <= threads;
}

Expr is_first_with(std::vector<ThreadDigit> digits, const Expr& thread) {
  std::ranges::sort(digits, {}, &ThreadDigit::stride);
  Expr is_first = bool_constant(true);
  int64_t covered = 1;
  for (const ThreadDigit& digit : digits) {
    const ThreadDigit skipped{.stride = covered, .count = digit.stride / covered};
    is_first = both(is_first, equal(skipped.of(thread), index_constant(0)));
    covered = digit.stride * digit.count;
  }
  return simplify(both(is_first, less(thread, index_constant(covered))));
}

std::vector<const TileLoop*> bound_nest(const TileLoop& outermost) {
  std::vector<const TileLoop*> nest = {&outermost};
  while (nest.back()->body.statements.size() == 1) {
    const auto* inner = std::get_if<TileLoop>(&nest.back()->body.statements.front().node);
    if (inner == nullptr || inner->binding != Binding::Threads) break;
    nest.push_back(inner);
  }
  return nest;
}

int count_block_threads(const TileBlock& body, const GpuDescription& gpu) {
  int threads = 1;
  bool exchanges = false;
  const auto note = [&](const TileStatement& statement) {
    if (const auto* op = std::get_if<TileOp>(&statement.node)) {
      threads = std::max(threads, threads_of_op(*op, gpu));
      exchanges = exchanges || !digits_of(*op, map_threads(*op), true).empty();
    }
    const auto* loop = std::get_if<TileLoop>(&statement.node);
    if (loop != nullptr && loop->binding != Binding::None) threads = std::max(threads, threads_of_loop(*loop, gpu));
  };
  for (const TileStatement& statement : body.statements) for_each_statement(statement, note);
  return exchanges && gpu.has_warps() ? static_cast<int>(round_up(threads, kWarpThreads)) : threads;
}

}  // namespace tw
