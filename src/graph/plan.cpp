#include "graph/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "compile/call_checks.h"
#include "compile/signature.h"
#include "graph/forecast.h"
#include "graph/order.h"
#include "graph/storage.h"
#include "graph/trials.h"

namespace tw::graph {
namespace {

/// Turns names into numbers, and the entries into a tree of steps in the order written.
class Outliner {
 public:
  Outliner(const Description& description, const Typing& typing) : description_(description), typing_(typing) {}

  Plan outline() && {
    plan_.spaces.emplace_back();
    plan_.steps = read_steps(true);
    return std::move(plan_);
  }

 private:
  /// Reads to the end of the open repeat. `is_certain` says that these steps are in every run.
  std::vector<Step> read_steps(bool is_certain) {
    std::vector<Step> steps;
    while (next_ < description_.entries.size()) {
      const Entry& entry = description_.entries[next_++];
      if (std::holds_alternative<RepeatEnd>(entry)) break;
      if (const auto* repeat = std::get_if<RepeatBegin>(&entry)) {
        steps.push_back({read_repeat(*repeat, is_certain)});
      } else {
        add_task(typing_.tasks()[plan_.tasks.size()], is_certain, steps);
      }
    }
    return steps;
  }

  LoopStep read_repeat(const RepeatBegin& repeat, bool is_certain) {
    LoopStep loop{.number = plan_.counts.size()};
    plan_.counts.push_back(repeat.count);
    const auto* turns = std::get_if<int64_t>(&repeat.count);
    loop.body = read_steps(is_certain && turns != nullptr && *turns > 0);
    for (const auto& [first, second] : repeat.swaps) {
      const SwapStep swap{buffer(first), buffer(second)};
      note_change(swap.first, "a repeat");
      note_change(swap.second, "a repeat");
      loop.body.push_back({swap});
    }
    return loop;
  }

  void add_task(const TypedTask& typed, bool is_certain, std::vector<Step>& steps) {
    PlannedTask task{.typed = typed};
    const std::string changer = fmt::format("task '{}'", typed.name);
    for (size_t position = 0; position < typed.arguments.size(); ++position) {
      Use& use = task.uses.emplace_back();
      if (typed.signature.passing[position].by_value) continue;
      use = {buffer(std::get<std::string>(typed.arguments[position])), true,
             typed.family->declaration().parameters[position].inout};
      if (use.writes) note_change(*use.buffer, changer);
    }
    steps.push_back({TaskStep{plan_.tasks.size()}});
    for (const std::string& name : typed.results) {
      const bool is_new = !numbers_.contains({name, false});
      size_t written = buffer(name);
      if (is_new) plan_.buffers[written].is_overwritten = is_certain;
      note_change(written, changer);
      if (std::ranges::any_of(task.uses, [&](const Use& use) { return use.buffer == written; })) {
        const SwapStep swap{written, buffer(name, true)};
        steps.push_back({swap});
        written = swap.second;
      }
      task.uses.push_back({written, false, true});
    }
    plan_.tasks.push_back(std::move(task));
  }

  size_t buffer(const std::string& name, bool is_hidden = false) {
    const auto [found, is_new] = numbers_.try_emplace({name, is_hidden}, plan_.buffers.size());
    if (!is_new) return found->second;
    PlannedBuffer made{.name = is_hidden ? "new " + name : name, .type = *typing_.find(name), .is_hidden = is_hidden};
    if (const auto array = description_.arrays.find(name); !is_hidden && array != description_.arrays.end()) {
      made.role = static_cast<Role>(array->second->kind);
    } else if (!is_hidden && std::ranges::count(description_.kept, name) > 0) {
      made.role = Role::Result;
    }
    plan_.buffers.push_back(std::move(made));
    return found->second;
  }

  void note_change(size_t number, const std::string& changer) {
    if (plan_.buffers[number].changer.empty()) plan_.buffers[number].changer = changer;
  }

  const Description& description_;
  const Typing& typing_;
  Plan plan_;
  size_t next_ = 0;
  std::map<std::pair<std::string, bool>, size_t> numbers_;
};

/// Follows which buffers hold something that no task has read yet. Two turns show what a loop carries round.
void follow_unread(const Plan& plan, const std::vector<Step>& steps, std::vector<char>& is_unread) {
  for (const Step& step : steps) {
    if (const auto* task = std::get_if<TaskStep>(&step.node)) {
      for (const Use& use : plan.tasks[task->task].uses) {
        if (use.buffer) is_unread[*use.buffer] = static_cast<char>(use.writes);
      }
    } else if (const auto* swap = std::get_if<SwapStep>(&step.node)) {
      std::swap(is_unread[swap->first], is_unread[swap->second]);
    } else {
      const auto& loop = std::get<LoopStep>(step.node);
      const auto* count = std::get_if<int64_t>(&plan.counts[loop.number]);
      const int64_t turns = count == nullptr ? 2 : std::min<int64_t>(*count, 2);
      for (int64_t turn = 0; turn < turns; ++turn) follow_unread(plan, loop.body, is_unread);
    }
  }
}

void find_results(Plan& plan) {
  std::vector<char> is_unread(plan.buffers.size());
  follow_unread(plan, plan.steps, is_unread);
  for (size_t number = 0; number < plan.buffers.size(); ++number) {
    PlannedBuffer& buffer = plan.buffers[number];
    if (buffer.role == Role::Intermediate && !buffer.is_hidden && is_unread[number] != 0) buffer.role = Role::Result;
  }
}

void check_changed_array(const PlannedBuffer& buffer, const Plan& plan, const Description& description) {
  const HostArray& array = *description.arrays.at(buffer.name);
  if (buffer.role == Role::Constant) {
    fail(Code::Type, fmt::format("'{}' is written, but it is bound as a constant", buffer.name), {},
         "bind it plainly, or keep it to give the graph a copy of its own");
  }
  if (array.is_read_only) fail_read_only(buffer.name);
  const View view = array.view();
  for (const PlannedBuffer& other : plan.buffers) {
    if (!other.has_array()) continue;
    const View other_view = description.arrays.at(other.name)->view();
    require_apart(buffer.name, view, other.name, &other == &buffer ? view : other_view);
  }
}

/// All that tasks take or give, and that repeats count by or swap.
std::set<std::string_view> names_in(const std::vector<Entry>& entries) {
  std::set<std::string_view> names;
  for (const Entry& entry : entries) {
    if (const auto* task = std::get_if<Task>(&entry)) {
      names.insert(task->results.begin(), task->results.end());
      for (const Operand& argument : task->arguments) {
        if (const auto* name = std::get_if<std::string>(&argument)) names.insert(*name);
      }
    } else if (const auto* repeat = std::get_if<RepeatBegin>(&entry)) {
      if (const auto* name = std::get_if<std::string>(&repeat->count)) names.insert(*name);
      for (const auto& [first, second] : repeat->swaps) names.insert({first, second});
    }
  }
  return names;
}

}  // namespace

std::optional<size_t> Plan::find_buffer(const std::string& name) const {
  for (size_t number = 0; number < buffers.size(); ++number) {
    if (!buffers[number].is_hidden && buffers[number].name == name) return number;
  }
  return std::nullopt;
}

size_t Plan::space_of(const Target& target) {
  const Place place = place_of(target);
  const auto found = std::ranges::find(spaces, place.identity, &Place::identity);
  if (found != spaces.end()) return static_cast<size_t>(found - spaces.begin());
  if (spaces.size() == kMostSpaces) fail(Code::Limit, fmt::format("a graph takes at most {} devices", kMostSpaces - 1));
  spaces.push_back(place);
  return spaces.size() - 1;
}

std::vector<int64_t> Plan::turns(const Description& description) const {
  std::vector<int64_t> all;
  all.reserve(counts.size());
  for (const Count& count : counts) all.push_back(description.turns_of(count));
  return all;
}

std::vector<size_t> buffers_in(const Step& step, const Plan& plan) {
  std::vector<size_t> buffers;
  const auto visit = [&](const Step& part) {
    if (const auto* task = std::get_if<TaskStep>(&part.node)) {
      for (const Use& use : plan.tasks[task->task].uses) {
        if (use.buffer) buffers.push_back(*use.buffer);
      }
    } else if (const auto* swap = std::get_if<SwapStep>(&part.node)) {
      buffers.push_back(swap->first);
      buffers.push_back(swap->second);
    }
  };
  visit(step);
  if (const auto* loop = std::get_if<LoopStep>(&step.node)) for_each_step(loop->body, visit);
  std::ranges::sort(buffers);
  buffers.erase(std::unique(buffers.begin(), buffers.end()), buffers.end());
  return buffers;
}

std::string plan_key(const Description& description, const Typing& typing) {
  std::string key = fmt::format("{} {}\n", description.entries.size(), description.kept.size());
  const std::set<std::string_view> used = names_in(description.entries);
  for (const TypedTask& task : typing.tasks()) {
    key += fmt::format("{} {}\n", static_cast<const void*>(task.family),
                       key_of(resolve(task.family->declaration(), task.signature)));
  }
  for (const auto& [name, array] : description.arrays) {
    if (!used.contains(name)) continue;
    key += fmt::format("{}\n{} {} {}\n", name, to_string(array->type), static_cast<int>(array->kind),
                       is_dense(array->view()));
  }
  return key;
}

void check_arrays(const Plan& plan, const Description& description) {
  for (const PlannedBuffer& buffer : plan.buffers) {
    if (!buffer.has_array() || buffer.changer.empty()) continue;
    try {
      check_changed_array(buffer, plan, description);
    } catch (const Error& error) {
      fail_in(buffer.changer, error);
    }
  }
}

Plan make_plan(const Description& description, const Typing& typing) {
  Plan plan = Outliner(description, typing).outline();
  find_results(plan);
  check_arrays(plan, description);
  check_reads(plan, plan.turns(description));
  place_tasks(plan, description);
  arrange_steps(plan);
  assign_storage(plan, description);
  return plan;
}

}  // namespace tw::graph
