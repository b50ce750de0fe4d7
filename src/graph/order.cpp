#include "graph/order.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

namespace tw::graph {
namespace {

/// A recording of a loop holds about this many launches, so that starting it costs little beside them.
constexpr int64_t kReplayLaunches = 192;
/// Whole rounds of two or of three swapped buffers, so that one recording follows itself.
constexpr int64_t kReplayRound = 6;

bool is_loop(const Step& step) { return std::holds_alternative<LoopStep>(step.node); }

std::vector<Use> uses_of(const Step& step, const Plan& plan) {
  if (const auto* task = std::get_if<TaskStep>(&step.node)) return plan.tasks[task->task].uses;
  const auto& swap = std::get<SwapStep>(step.node);
  return {{swap.first, true, true}, {swap.second, true, true}};
}

/// For each step, the earlier ones that write what it touches, or read what it writes.
std::vector<std::set<size_t>> find_predecessors(std::span<const Step> steps, const Plan& plan) {
  std::vector<std::set<size_t>> predecessors(steps.size());
  std::map<size_t, size_t> writers;
  std::map<size_t, std::vector<size_t>> readers;
  for (size_t at = 0; at < steps.size(); ++at) {
    for (const Use& use : uses_of(steps[at], plan)) {
      if (!use.buffer) continue;
      if (const auto writer = writers.find(*use.buffer); writer != writers.end())
        predecessors[at].insert(writer->second);
      std::vector<size_t>& seen = readers[*use.buffer];
      if (use.writes) {
        predecessors[at].insert(seen.begin(), seen.end());
        seen.clear();
        writers[*use.buffer] = at;
      } else {
        seen.push_back(at);
      }
    }
  }
  return predecessors;
}

void note_waits(std::span<const Step> steps, const std::vector<std::set<size_t>>& predecessors, Plan& plan) {
  std::vector<std::set<size_t>> tasks(steps.size());  // that a step is, or for a swap that it waits for
  for (size_t at = 0; at < steps.size(); ++at) {
    for (const size_t earlier : predecessors[at]) tasks[at].insert(tasks[earlier].begin(), tasks[earlier].end());
    if (const auto* task = std::get_if<TaskStep>(&steps[at].node)) {
      plan.tasks[task->task].after.assign(tasks[at].begin(), tasks[at].end());
      tasks[at] = {task->task};
    }
  }
}

/// A device works while the host goes on, so it gets its tasks first, and as many in a row as it can. The order does
/// not change the transfers: each value goes once to each space that reads it.
void sort_steps(std::span<Step> steps, Plan& plan) {
  std::vector<std::set<size_t>> waits = find_predecessors(steps, plan);
  note_waits(steps, waits, plan);
  std::vector<std::vector<size_t>> successors(steps.size());
  std::set<size_t> ready;
  for (size_t at = 0; at < steps.size(); ++at) {
    for (const size_t earlier : waits[at]) successors[earlier].push_back(at);
    if (waits[at].empty()) ready.insert(at);
  }
  size_t last_space = kHost;
  const auto rank = [&](size_t at) {
    const auto* task = std::get_if<TaskStep>(&steps[at].node);
    // The swaps of a repeat stay at its end.
    if (task == nullptr) return plan.buffers[std::get<SwapStep>(steps[at].node).second].is_hidden ? 0 : 4;
    const size_t space = plan.tasks[task->task].space;
    return space == kHost ? 3 : space == last_space ? 1 : 2;
  };
  std::vector<Step> sorted;
  while (!ready.empty()) {
    const size_t next = *std::ranges::min_element(ready, {}, rank);
    ready.erase(next);
    sorted.push_back(steps[next]);
    if (const auto* task = std::get_if<TaskStep>(&steps[next].node)) last_space = plan.tasks[task->task].space;
    for (const size_t later : successors[next]) {
      waits[later].erase(next);
      if (waits[later].empty()) ready.insert(later);
    }
  }
  std::ranges::move(sorted, steps.begin());
}

/// Finds what a loop's first turn reads of the contents that the buffers had before it.
class NeedFinder {
 public:
  NeedFinder(const Plan& plan, const LoopStep& loop) : plan_(plan) { scan(loop.body); }

  std::vector<Need> needs;

 private:
  /// The buffer that held these contents before the loop, unless they are new or that cannot be told.
  std::optional<size_t>& origin(size_t buffer) { return origins_.try_emplace(buffer, buffer).first->second; }

  void scan(const std::vector<Step>& steps) {
    for (const Step& step : steps) {
      if (const auto* task = std::get_if<TaskStep>(&step.node)) {
        scan_task(plan_.tasks[task->task]);
      } else if (const auto* swap = std::get_if<SwapStep>(&step.node)) {
        std::swap(origin(swap->first), origin(swap->second));
      } else {
        scan_loop(std::get<LoopStep>(step.node));
      }
    }
  }

  void scan_task(const PlannedTask& task) {
    for (const Use& use : task.uses) {
      if (!use.buffer) continue;
      std::optional<size_t>& from = origin(*use.buffer);
      if (use.reads && from && seen_.emplace(*from, task.space).second) needs.push_back({*from, task.space});
      if (use.writes) from.reset();
    }
  }

  void scan_loop(const LoopStep& loop) {
    const auto* turns = std::get_if<int64_t>(&plan_.counts[loop.number]);
    if (turns != nullptr && *turns > 0) scan(loop.body);
    for_each_step(loop.body, [&](const Step& step) {
      if (is_loop(step)) return;
      for (const Use& use : uses_of(step, plan_)) {
        if (use.writes) origin(*use.buffer).reset();
      }
    });
  }

  const Plan& plan_;
  std::map<size_t, std::optional<size_t>> origins_;
  std::set<std::pair<size_t, size_t>> seen_;
};

/// The first steps of a list that one device could replay.
struct Stretch {
  size_t steps = 0;
  size_t space = kHost;
  int64_t launches = 0;
};

Stretch find_stretch(std::span<const Step> steps, const Plan& plan) {
  Stretch stretch;
  for (; stretch.steps < steps.size() && !is_loop(steps[stretch.steps]); ++stretch.steps) {
    const auto* step = std::get_if<TaskStep>(&steps[stretch.steps].node);
    if (step == nullptr) continue;
    const PlannedTask& task = plan.tasks[step->task];
    const std::optional<int64_t> launches = recordable_launches(*task.code);
    if (!launches || (stretch.space != kHost && stretch.space != task.space)) break;
    stretch.space = task.space;
    stretch.launches += *launches;
  }
  return stretch;
}

std::vector<Step> gather_stretches(std::span<const Step> steps, Plan& plan) {
  std::vector<Step> gathered;
  while (!steps.empty()) {
    const Stretch stretch = find_stretch(steps, plan);
    const std::span<const Step> taken = steps.first(std::max<size_t>(stretch.steps, 1));
    steps = steps.subspan(taken.size());
    if (stretch.launches < 2) {
      gathered.insert(gathered.end(), taken.begin(), taken.end());
      continue;
    }
    LoopStep loop{.number = plan.counts.size(),
                  .is_stretch = true,
                  .body = {taken.begin(), taken.end()},
                  .replay_turns = 1,
                  .replay_space = stretch.space};
    plan.counts.emplace_back(int64_t{1});
    loop.needs = NeedFinder(plan, loop).needs;
    gathered.push_back({std::move(loop)});
  }
  return gathered;
}

void sort_between_loops(std::vector<Step>& steps, Plan& plan) {
  for (auto first = steps.begin(); first != steps.end();) {
    const auto last = std::find_if(first, steps.end(), is_loop);
    sort_steps({first, last}, plan);
    first = std::find_if_not(last, steps.end(), is_loop);
  }
}

void arrange_loops(std::vector<Step>& steps, Plan& plan) {
  for (Step& step : steps) {
    auto* loop = std::get_if<LoopStep>(&step.node);
    if (loop == nullptr) continue;
    sort_between_loops(loop->body, plan);
    arrange_loops(loop->body, plan);
    loop->needs = NeedFinder(plan, *loop).needs;
    const Stretch stretch = find_stretch(loop->body, plan);
    if (stretch.steps < loop->body.size() || stretch.launches == 0) {
      loop->body = gather_stretches(loop->body, plan);
      continue;
    }
    loop->replay_space = stretch.space;
    loop->replay_turns = std::max<int64_t>(kReplayLaunches / stretch.launches / kReplayRound * kReplayRound, 1);
  }
}

}  // namespace

void arrange_steps(Plan& plan) {
  sort_between_loops(plan.steps, plan);
  arrange_loops(plan.steps, plan);
  plan.steps = gather_stretches(plan.steps, plan);
}

}  // namespace tw::graph
