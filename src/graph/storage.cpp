#include "graph/storage.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tw::graph {
namespace {

/// From one step to another, both included, as they are numbered in the plan's text.
struct Life {
  size_t first = SIZE_MAX;
  size_t last = 0;

  void cover(Life other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
  [[nodiscard]] bool overlaps(Life other) const { return first <= other.last && other.first <= last; }
  [[nodiscard]] bool lies_in(Life other) const { return first >= other.first && last <= other.last; }
};

/// Buffers that swaps connect trade their memory, so all of them need it in the same spaces and for the same time.
struct Group {
  Life life;
  SpaceSet spaces = 0;
};

class Lives {
 public:
  explicit Lives(const Plan& plan) : plan_(plan), leaders_(plan.buffers.size()), groups_(plan.buffers.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
    for_each_step(plan.steps, [&](const Step& step) {
      if (const auto* swap = std::get_if<SwapStep>(&step.node)) leaders_[leader(swap->second)] = leader(swap->first);
    });
    follow(plan.steps, std::nullopt);
    for (size_t number = 0; number < plan.buffers.size(); ++number) {
      const PlannedBuffer& buffer = plan.buffers[number];
      Group& group = group_of(number);
      if (buffer.has_array()) group.life.first = 0;
      if (buffer.role != Role::Intermediate) group.life.last = SIZE_MAX;
      if (buffer.has_array() || std::popcount(group.spaces) > 1) group.spaces |= only(kHost);
    }
    // What enters or leaves a loop must last through all its turns.
    for (Group& group : groups_) {
      for (const Life loop : loops_) {
        if (group.life.overlaps(loop) && !group.life.lies_in(loop)) group.life.cover(loop);
      }
    }
  }

  Group& group_of(size_t buffer) { return groups_[leader(buffer)]; }

 private:
  [[nodiscard]] size_t leader(size_t buffer) const {
    while (leaders_[buffer] != buffer) buffer = leaders_[buffer];
    return buffer;
  }

  /// `start` is where the repeat around these steps begins.
  void follow(const std::vector<Step>& steps, std::optional<size_t> start) {
    for (const Step& step : steps) {
      const size_t now = ++clock_;
      if (const auto* task = std::get_if<TaskStep>(&step.node)) {
        for (const size_t buffer : buffers_in(step, plan_)) {
          group_of(buffer).life.cover({now, now});
          group_of(buffer).spaces |= only(plan_.tasks[task->task].space);
        }
      } else if (const auto* swap = std::get_if<SwapStep>(&step.node)) {
        // A repeat's swap may carry contents into the next turn of any loop around it.
        const bool carries = !plan_.buffers[swap->second].is_hidden;
        group_of(swap->first).life.cover({carries ? *start - 1 : now, now});
      } else {
        follow_loop(std::get<LoopStep>(step.node), start);
      }
    }
  }

  void follow_loop(const LoopStep& loop, std::optional<size_t> start) {
    const size_t first = clock_;
    for (const Need need : loop.needs) group_of(need.buffer).life.cover({first, first});
    follow(loop.body, loop.is_stretch || start ? start : first);
    if (!loop.is_stretch) loops_.push_back({first + 1, clock_});
  }

  const Plan& plan_;
  std::vector<size_t> leaders_;
  std::vector<Group> groups_;
  std::vector<Life> loops_;  // inner ones first
  size_t clock_ = 0;
};

/// Whether a device's copy is stale is told by comparing the array with a copy of the graph's own.
bool is_usable_in_place(const PlannedBuffer& buffer, const Group& group, const Description& description) {
  if (!buffer.has_array() || !is_dense(description.arrays.at(buffer.name)->view())) return false;
  return buffer.role != Role::Bound || buffer.is_overwritten || group.spaces == only(kHost);
}

}  // namespace

void assign_storage(Plan& plan, const Description& description) {
  Lives lives(plan);
  std::vector<size_t> largest_first(plan.buffers.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, {}, [&](size_t number) {
    return std::pair(-plan.buffers[number].type.bytes(), lives.group_of(number).life.first);
  });
  for (const size_t number : largest_first) {
    PlannedBuffer& buffer = plan.buffers[number];
    const Group& group = lives.group_of(number);
    buffer.is_in_place = is_usable_in_place(buffer, group, description);
    buffer.blocks.resize(plan.spaces.size());
    for (size_t space = buffer.is_in_place ? 1 : 0; space < plan.spaces.size(); ++space) {
      if ((group.spaces & only(space)) == 0) continue;
      const auto is_in_the_way = [&](size_t other) { return lives.group_of(other).life.overlaps(group.life); };
      const auto is_free = [&](const PlannedBlock& block) {
        return block.space == space && std::none_of(block.buffers.rbegin(), block.buffers.rend(), is_in_the_way);
      };
      const auto block = static_cast<size_t>(std::ranges::find_if(plan.blocks, is_free) - plan.blocks.begin());
      if (block == plan.blocks.size()) plan.blocks.push_back({.space = space, .bytes = buffer.type.bytes()});
      plan.blocks[block].buffers.push_back(number);
      buffer.blocks[space] = block;
    }
  }
}

}  // namespace tw::graph
