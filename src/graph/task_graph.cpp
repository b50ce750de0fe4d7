#include "graph/task_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "graph/executor.h"
#include "graph/host_arrays.h"
#include "graph/print.h"
#include "graph/trials.h"
#include "support/integer.h"

namespace tw::graph {
namespace {

/// A forecast follows a few turns of each repeat, so its time grows as a power of their depth.
constexpr size_t kMostNestedRepeats = 8;

void require_targets(const std::vector<std::string>& targets) {
  if (targets.size() == 1 && targets.front() != kFastest) place_of(find_target(targets.front()));
}

HostArray own_copy(const HostArray& array, const std::string& name) {
  auto memory = std::make_shared<Block>(array.type.bytes(), fmt::format("the buffer '{}'", name));
  gather(array.view(), memory->data());
  HostArray copy{.kind = HostArray::Kind::State, .type = array.type, .data = memory->data(), .owner = memory};
  copy.byte_strides.resize(array.type.shape.size());
  int64_t stride = bytes_of(array.type.element);
  for (size_t dimension = copy.byte_strides.size(); dimension-- > 0;) {
    copy.byte_strides[dimension] = stride;
    stride = saturating_mul(stride, array.type.shape[dimension]);
  }
  return copy;
}

bool is_planned_alike(const HostArray& a, const HostArray& b) {
  return a.kind == b.kind && a.type == b.type && is_dense(a.view()) == is_dense(b.view());
}

}  // namespace

/// Holds the graph for one method.
class TaskGraph::Turn {
 public:
  explicit Turn(const TaskGraph& graph) : is_busy_(graph.is_busy_) {
    if (!is_busy_.exchange(true, std::memory_order_acquire)) return;
    fail(Code::Unsupported, "the graph is in use", {},
         "let its run end first; to run on several threads at once, give each a graph");
  }
  ~Turn() { is_busy_.store(false, std::memory_order_release); }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  Turn(Turn&&) = delete;
  Turn& operator=(Turn&&) = delete;

 private:
  std::atomic<bool>& is_busy_;
};

/// Each stage is made from the one before when it is first needed, and lasts until a change undoes it.
struct TaskGraph::State {
  Description description;
  std::vector<size_t> open_repeats;  // their places in the entries
  KernelFamilies families;
  tilewright::Transfers transfers;

  std::optional<Typing> known_types;
  std::optional<Plan> known_plan;
  std::string known_key;
  std::optional<Executor> executor;
  bool may_need_plan = true;
  bool has_new_arrays = true;
  bool has_new_numbers = true;

  Typing& typing() { return known_types ? *known_types : known_types.emplace(description, families); }

  void forget_types() {
    known_types.reset();
    may_need_plan = true;
  }

  const Plan& plan() {
    if (!open_repeats.empty()) {
      fail(Code::Unsupported, "the graph is not complete, as a repeat is still open", {},
           "a repeat's body only adds tasks: run the graph after it");
    }
    if (may_need_plan) {
      std::string key = plan_key(description, typing());
      if (!known_plan || key != known_key) {
        drop_plan();
        known_plan = make_plan(description, typing());
        known_key = std::move(key);
      }
      may_need_plan = false;
    }
    if (has_new_arrays) check_arrays(*known_plan, description);
    has_new_arrays = false;
    return *known_plan;
  }

  void drop_plan() {
    for (size_t buffer = 0; executor && buffer < known_plan->buffers.size(); ++buffer) {
      if (known_plan->buffers[buffer].role == Role::State) executor->contents().save(buffer, description);
    }
    executor.reset();
    known_plan.reset();
  }

  Executor& ready_executor() {
    const Plan& planned = plan();
    if (!executor) {
      executor.emplace(planned, transfers);
      has_new_numbers = true;
    }
    if (has_new_numbers) executor->take_numbers(description);
    has_new_numbers = false;
    return *executor;
  }

  [[noreturn]] void fail_to_read(const std::string& name, std::optional<size_t> buffer) {
    if (description.numbers.contains(name)) {
      fail(Code::Type, fmt::format("'{}' is bound to a number, and only buffers are read", name));
    }
    if (typing().find(name) == nullptr) typing().fail_unknown("cannot read", name);
    if (buffer && known_plan->buffers[*buffer].role == Role::Intermediate) {
      fail(Code::Name, fmt::format("'{}' is an intermediate buffer, whose memory others may have used since", name), {},
           "call keep with its name before the run");
    }
    fail(Code::Name, fmt::format("'{}' holds nothing, as no whole run of the present plan has written it", name), {},
         "run the graph first");
  }
};

TaskGraph::TaskGraph(std::vector<std::string> targets) : state_(std::make_unique<State>()) {
  require_targets(targets);
  if (targets.empty()) targets.emplace_back("cpu");
  state_->description.targets = std::move(targets);
}

TaskGraph::~TaskGraph() = default;

void TaskGraph::bind(const std::string& name, HostArray array) {
  const Turn turn(*this);
  require_name(name, "buffer");
  if (array.kind == HostArray::Kind::State) array = own_copy(array, name);
  auto fresh = std::make_shared<const HostArray>(std::move(array));
  std::shared_ptr<const HostArray>& bound = state_->description.arrays[name];
  const bool was_number = state_->description.numbers.erase(name) > 0;
  const bool is_unused = !bound && !was_number && state_->known_types && !state_->known_types->is_written(name);
  if (!is_unused && !(bound && is_planned_alike(*bound, *fresh))) state_->forget_types();
  bound = std::move(fresh);
  state_->has_new_arrays = true;
}

void TaskGraph::bind(const std::string& name, Number number) {
  const Turn turn(*this);
  require_name(name, "buffer");
  const bool was_array = state_->description.arrays.erase(name) > 0;
  const auto [bound, is_new] = state_->description.numbers.try_emplace(name, number);
  const Number old = std::exchange(bound->second, number);
  state_->has_new_numbers = true;
  const std::optional<Typing>& types = state_->known_types;
  if (was_array || !types || types->is_written(name) || old.type != number.type || old.is_weak != number.is_weak ||
      (types->shapes_a_kernel(name) && old.value.integer != number.value.integer)) {
    state_->forget_types();
  }
}

void TaskGraph::keep(const std::string& name) {
  const Turn turn(*this);
  require_name(name, "buffer");
  if (state_->description.numbers.contains(name)) {
    fail(Code::Type, fmt::format("'{}' is bound to a number, and only buffers are kept", name));
  }
  if (state_->typing().find(name) == nullptr) state_->typing().fail_unknown("cannot keep", name);
  if (std::ranges::count(state_->description.kept, name) > 0) return;
  state_->description.kept.push_back(name);
  state_->may_need_plan = true;
}

void TaskGraph::add_task(Task task) {
  const Turn turn(*this);
  require_name(task.name, "task");
  for (const std::string& name : task.results) require_name(name, "buffer");
  for (const Operand& argument : task.arguments) {
    if (const auto* name = std::get_if<std::string>(&argument)) require_name(*name, "buffer");
  }
  Typing& typing = state_->typing();
  task.name = typing.unused_task_name(task.name);
  try {
    require_targets(task.targets);
  } catch (const Error& error) {
    fail_in(fmt::format("task '{}'", task.name), error);
  }
  typing.add_task(task);
  state_->description.entries.emplace_back(std::move(task));
  state_->may_need_plan = true;
}

void TaskGraph::begin_repeat(RepeatBegin repeat) {
  const Turn turn(*this);
  if (const auto* name = std::get_if<std::string>(&repeat.count)) require_name(*name, "buffer");
  for (const auto& [first, second] : repeat.swaps) {
    require_name(first, "buffer");
    require_name(second, "buffer");
  }
  static_cast<void>(state_->description.turns_of(repeat.count));
  if (state_->open_repeats.size() == kMostNestedRepeats) {
    fail(Code::Limit, fmt::format("repeats nest at most {} deep", kMostNestedRepeats));
  }
  state_->open_repeats.push_back(state_->description.entries.size());
  state_->description.entries.emplace_back(std::move(repeat));
}

void TaskGraph::end_repeat() {
  const Turn turn(*this);
  ensure(!state_->open_repeats.empty(), "only an open repeat is ended");
  std::vector<Entry>& entries = state_->description.entries;
  state_->typing().check_swaps(std::get<RepeatBegin>(entries[state_->open_repeats.back()]).swaps);
  entries.emplace_back(RepeatEnd{});
  state_->open_repeats.pop_back();
  state_->may_need_plan = true;
}

void TaskGraph::cancel_repeat() {
  const Turn turn(*this);
  ensure(!state_->open_repeats.empty(), "only an open repeat is cancelled");
  state_->description.entries.resize(state_->open_repeats.back());
  state_->open_repeats.pop_back();
  state_->forget_types();
}

void TaskGraph::warm_up() {
  const Turn turn(*this);
  const Plan& plan = state_->plan();
  // Before the graph takes its memory, so that the copies need none beside it.
  if (!state_->executor) {
    require_room(plan);
    rehearse(plan, state_->description);
  }
  state_->ready_executor();
}

void TaskGraph::run(const std::function<void()>& poll) {
  const Turn turn(*this);
  state_->ready_executor().run(state_->description, poll, nullptr);
}

tilewright::Profile TaskGraph::profile(const std::function<void()>& poll) {
  warm_up();
  const Turn turn(*this);
  Executor& executor = state_->ready_executor();
  Timeline timeline(state_->plan());
  executor.run(state_->description, poll, &timeline);
  return timeline.profile();
}

TaskGraph::Copy TaskGraph::read(const std::string& name) {
  const Turn turn(*this);
  require_name(name, "buffer");
  State& state = *state_;
  // The last run's plan says where things are, whatever has changed since.
  const std::optional<size_t> buffer = state.executor ? state.known_plan->find_buffer(name) : std::nullopt;
  const Role role = buffer ? state.known_plan->buffers[*buffer].role : Role::Intermediate;
  const std::string purpose = fmt::format("a copy of '{}'", name);
  if (const auto bound = state.description.arrays.find(name); bound != state.description.arrays.end()) {
    if (role == Role::State) state.executor->contents().save(*buffer, state.description);
    Copy copy{bound->second->type, Block(bound->second->type.bytes(), purpose)};
    gather(bound->second->view(), copy.memory.data());
    return copy;
  }
  if (role == Role::Result && !state.description.numbers.contains(name)) {
    const TensorType& type = state.known_plan->buffers[*buffer].type;
    Copy copy{type, Block(type.bytes(), purpose)};
    if (state.executor->contents().read_result(*buffer, copy.memory.data())) return copy;
  }
  state.fail_to_read(name, buffer);
}

tilewright::Transfers TaskGraph::transfers() const {
  const Turn turn(*this);
  return state_->transfers;
}

std::string TaskGraph::plan(bool with_source) {
  const Turn turn(*this);
  return plan_as_text(state_->plan(), state_->description, with_source);
}

std::string TaskGraph::dot() {
  const Turn turn(*this);
  return plan_as_dot(state_->plan(), state_->description);
}

}  // namespace tw::graph
