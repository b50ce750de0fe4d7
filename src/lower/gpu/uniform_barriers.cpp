#include "lower/gpu/uniform_barriers.h"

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

bool is_barrier(const LaneStatement& statement) { return std::holds_alternative<LaneBarrier>(statement.node); }

/// Appends `side` with its barriers bare, and each stretch between them under the condition.
void append_in_pieces(const Expr& condition, LaneBlock side, LaneBlock& result) {
  for (auto first = side.begin(); first != side.end();) {
    const auto last = std::find_if(first, side.end(), is_barrier);
    LaneBlock piece(std::make_move_iterator(first), std::make_move_iterator(last));
    for (LaneStatement& statement : piece) {
      // Only a register outlasts its piece.
      const auto* let = std::get_if<LaneLet>(&statement.node);
      if (let != nullptr && last != side.end()) statement = {LaneAssign{.var = let->var, .value = let->value}};
    }
    if (!piece.empty()) result.push_back({LaneBranch{.condition = condition, .then_body = std::move(piece)}});
    if (last == side.end()) return;
    if (result.empty() || !is_barrier(result.back())) result.push_back(*last);
    first = last + 1;
  }
}

/// A branch stays whole if nothing follows it, or if a loop in it has barriers, whose turns would be wasted.
void lift_barriers(LaneBlock& block, bool ends_kernel) {
  const auto has_only_bare_barriers = [](const LaneBlock* side) {
    return std::ranges::all_of(
        *side, [](const LaneStatement& inner) { return is_barrier(inner) || !holds<LaneBarrier>(inner); });
  };
  LaneBlock result;
  for (LaneStatement& statement : block) {
    auto* branch = std::get_if<LaneBranch>(&statement.node);
    const bool is_last = ends_kernel && branch != nullptr && &statement == &block.back();
    for (LaneBlock* inner : blocks_in(statement)) lift_barriers(*inner, is_last);
    if (branch == nullptr || is_last || !holds<LaneBarrier>(statement) ||
        !std::ranges::all_of(blocks_in(statement), has_only_bare_barriers)) {
      result.push_back(std::move(statement));
      continue;
    }
    const Var is_taken = make_var("is_taken", ScalarType::Bool);
    result.push_back({LaneLet{.var = is_taken, .value = branch->condition}});
    append_in_pieces(is_taken, std::move(branch->then_body), result);
    append_in_pieces(negation(is_taken), std::move(branch->else_body), result);
  }
  block = std::move(result);
}

void end_with_barrier(LaneBlock& block) {
  if (block.empty() || !is_barrier(block.back())) block.push_back({LaneBarrier{}});
}

/// Puts a barrier before each loop or branch that holds any, and at the end of its blocks. One that would directly
/// follow such a barrier goes.
void enclose_in_barriers(LaneBlock& block, bool follows_barrier) {
  LaneBlock result;
  for (LaneStatement& statement : block) {
    const bool has_barriers = holds<LaneBarrier>(statement);
    if (has_barriers && !follows_barrier) end_with_barrier(result);
    follows_barrier = has_barriers;
    if (is_barrier(statement)) continue;
    for (LaneBlock* inner : blocks_in(statement)) {
      if (!has_barriers || inner->empty()) continue;
      end_with_barrier(*inner);
      enclose_in_barriers(*inner, true);
    }
    result.push_back(std::move(statement));
  }
  block = std::move(result);
}

/// Turns the barrier after each stretch that can fail into a roll call.
void call_roll_in(LaneBlock& block) {
  bool may_have_failed = false;
  for (LaneStatement& statement : block) {
    if (is_barrier(statement)) {
      if (std::exchange(may_have_failed, false)) statement = failure_at(kRollCall);
    } else if (holds<LaneBarrier>(statement)) {
      for (LaneBlock* inner : blocks_in(statement)) call_roll_in(*inner);
    } else {
      may_have_failed = may_have_failed || holds<LaneFail>(statement);
    }
  }
}

}  // namespace

void make_barriers_uniform(GpuKernel& kernel) {
  // No thread now sees what a failed one of its own block has left unset, so only earlier launches matter.
  if (remove_earlier_failures(kernel.body)) kernel.body.insert(kernel.body.begin(), failure_at(kEarlierFailure));
  lift_barriers(kernel.body, true);
  const auto has_any = [&](const auto& test) { return std::ranges::any_of(kernel.body, test); };
  const auto nests_barriers = [](const LaneStatement& statement) {
    return !is_barrier(statement) && holds<LaneBarrier>(statement);
  };
  // Ways through the kernel join at its end too.
  if (has_any(nests_barriers) || (has_any(is_barrier) && has_any(holds<LaneFail>))) end_with_barrier(kernel.body);
  enclose_in_barriers(kernel.body, true);
  call_roll_in(kernel.body);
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
