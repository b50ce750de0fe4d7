#include "lower/gpu/roll_calls.h"

#include <algorithm>
#include <utility>

#include "support/integer.h"

namespace tw {
namespace {

template <typename Statement>
auto blocks_in(Statement& statement) {
  std::vector<decltype(&std::get<LaneLoop>(statement.node).body)> blocks;
  if (auto* loop = std::get_if<LaneLoop>(&statement.node)) blocks = {&loop->body};
  if (auto* branch = std::get_if<LaneBranch>(&statement.node)) blocks = {&branch->then_body, &branch->else_body};
  return blocks;
}

template <typename Node>
bool holds(const LaneStatement& statement) {
  return std::holds_alternative<Node>(statement.node) ||
         std::ranges::any_of(blocks_in(statement),
                             [](const LaneBlock* block) { return std::ranges::any_of(*block, holds<Node>); });
}

LaneStatement failure_at(int site) { return {LaneFail{.site = site, .value = index_constant(0)}}; }

/// Gives whether there was one.
bool remove_earlier_failures(LaneBlock& block) {
  const auto is_one = [](const LaneStatement& statement) {
    const auto* failure = std::get_if<LaneFail>(&statement.node);
    return failure != nullptr && failure->site == kEarlierFailure;
  };
  bool found = std::erase_if(block, is_one) > 0;
  for (LaneStatement& statement : block) {
    for (LaneBlock* inner : blocks_in(statement)) found = remove_earlier_failures(*inner) || found;
  }
  return found;
}

/// All threads run `block` together, as they do whatever holds a barrier.
void call_roll_in(LaneBlock& block, bool ends_kernel) {
  LaneBlock result;
  bool may_have_failed = false;
  for (LaneStatement& statement : block) {
    if (!holds<LaneBarrier>(statement)) {
      may_have_failed = may_have_failed || holds<LaneFail>(statement);
    } else if (std::exchange(may_have_failed, false)) {
      result.push_back(failure_at(kRollCall));
      if (std::holds_alternative<LaneBarrier>(statement.node)) continue;
    }
    if (holds<LaneBarrier>(statement)) {
      for (LaneBlock* inner : blocks_in(statement)) call_roll_in(*inner, false);
    }
    result.push_back(std::move(statement));
  }
  if (may_have_failed && !ends_kernel) result.push_back(failure_at(kRollCall));
  block = std::move(result);
}

}  // namespace

void add_roll_calls(GpuKernel& kernel) {
  // No thread now sees what a failed one of its own block has left unset, so only earlier launches matter.
  if (remove_earlier_failures(kernel.body)) kernel.body.insert(kernel.body.begin(), failure_at(kEarlierFailure));
  call_roll_in(kernel.body, true);
  if (count_roll_calls(kernel.body) > 0)
    kernel.shared_bytes = round_up(kernel.shared_bytes, kGpuVectorBytes) + kGpuVectorBytes;
}

int count_roll_calls(const LaneBlock& block) {
  int count = 0;
  for (const LaneStatement& statement : block) {
    const auto* failure = std::get_if<LaneFail>(&statement.node);
    if (failure != nullptr && failure->site == kRollCall) ++count;
    for (const LaneBlock* inner : blocks_in(statement)) count += count_roll_calls(*inner);
  }
  return count;
}

}  // namespace tw
