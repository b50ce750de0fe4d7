#include "graph/executor.h"

#include <algorithm>
#include <exception>

#include "graph/forecast.h"

namespace tw::graph {
namespace {

/// A loop waits for its devices this often, so that their queues stay short and an interruption is soon obeyed.
constexpr double kPauseSeconds = 0.025;
constexpr int64_t kLongestPauseInterval = 1 << 16;
/// Polling takes Python's lock, for which a busy thread makes it wait 5 ms.
constexpr double kPollSeconds = 0.1;
constexpr size_t kKeptReplays = 16;

}  // namespace

Executor::Executor(const Plan& plan, tilewright::Transfers& transfers)
    : plan_(plan), transfers_(transfers), contents_(plan, transfers), loops_(plan.counts.size()) {
  for (const PlannedTask& task : plan.tasks) {
    Call& call = calls_.emplace_back();
    call.values.resize(task.uses.size());
    for (uint64_t& value : call.values) call.data.push_back(reinterpret_cast<std::byte*>(&value));
  }
  for_each_step(plan.steps, [&](const Step& step) {
    if (const auto* loop = std::get_if<LoopStep>(&step.node)) loops_[loop->number].buffers = buffers_in(step, plan);
  });
}

void Executor::take_numbers(const Description& description) {
  for (size_t number = 0; number < calls_.size(); ++number) {
    const PlannedTask& task = plan_.tasks[number];
    for (size_t position = 0; position < task.uses.size(); ++position) {
      if (task.uses[position].buffer) continue;
      const Scalar value = within(task.typed, [&] { return task.typed.value_at(position, description); });
      store_scalar(*task.typed.signature.arguments[position].type, calls_[number].data[position], value);
    }
  }
  const std::vector<int64_t> turns = plan_.turns(description);
  if (turns == checked_turns_) return;
  check_reads(plan_, turns);
  checked_turns_ = turns;
  for (size_t number = 0; number < turns.size(); ++number) loops_[number].turns = turns[number];
}

void Executor::run(const Description& description, const Poll& poll, Timeline* timeline) {
  poll_ = &poll;
  timeline_ = timeline;
  if (!loops_.empty()) last_pause_ = last_poll_ = Clock::now();
  for (Loop& loop : loops_) loop.until_pause = loop.pause_interval;
  std::exception_ptr failure;
  contents_.begin_run(description, timeline);
  try {
    run_steps(plan_.steps);
  } catch (const std::exception&) {
    failure = std::current_exception();
    contents_.discard_results();
  }
  try {
    contents_.end_run();
  } catch (const Error&) {
    contents_.discard_results();
    if (!failure) throw;
  }
  if (failure) std::rethrow_exception(failure);
}

void Executor::run_steps(const std::vector<Step>& steps) {
  for (const Step& step : steps) {
    if (const auto* task = std::get_if<TaskStep>(&step.node)) {
      run_task(task->task);
    } else if (const auto* swap = std::get_if<SwapStep>(&step.node)) {
      contents_.swap(*swap);
    } else {
      run_loop(std::get<LoopStep>(step.node));
    }
  }
}

void Executor::run_task(size_t number) {
  const PlannedTask& task = plan_.tasks[number];
  std::vector<std::byte*>& data = calls_[number].data;
  for (size_t position = 0; position < data.size(); ++position) {
    const Use& use = task.uses[position];
    if (use.reads) contents_.fetch(*use.buffer, task.space);
    if (use.buffer) data[position] = contents_.address(*use.buffer, task.space);
  }
  Space& space = contents_.space(task.space);
  try {
    timed(timeline_, {Activity::Kind::Task, number, task.space}, [&] {
      space.run(*task.code, data);
      if (timeline_ != nullptr) space.wait();
    });
  } catch (const Error& error) {
    for (const Use& use : task.uses) {
      if (use.writes) contents_.note_failed_write(*use.buffer, task.space);
    }
    fail_in(task.typed.introduction(), error);
  }
  for (const Use& use : task.uses) {
    if (use.writes) contents_.note_write(*use.buffer, task.space);
  }
}

void Executor::run_loop(const LoopStep& loop) {
  Loop& state = loops_[loop.number];
  if (state.turns == 0) return;
  for (const Need need : loop.needs) contents_.fetch(need.buffer, need.space);
  const bool replays = loop.replay_turns > 0 && timeline_ == nullptr;
  for (int64_t left = state.turns; left > 0;) {
    const int64_t turns = replays ? std::min(left, loop.replay_turns) : 1;
    if (replays) {
      replay_turns(loop, turns);
    } else {
      run_steps(loop.body);
    }
    left -= turns;
    if (left > 0 && --state.until_pause == 0) pause(state);
  }
}

void Executor::pause(Loop& loop) {
  contents_.wait_for_devices();
  const double fitting = static_cast<double>(loop.pause_interval) * kPauseSeconds / seconds_since(last_pause_);
  const auto longest = static_cast<double>(std::min(4 * loop.pause_interval, kLongestPauseInterval));
  loop.until_pause = loop.pause_interval = static_cast<int64_t>(std::clamp(fitting, 1.0, longest));
  if (*poll_ && seconds_since(last_poll_) >= kPollSeconds) {
    (*poll_)();
    last_poll_ = Clock::now();
  }
  last_pause_ = Clock::now();
}

void Executor::make_key(const LoopStep& loop, int64_t turns) {
  key_.assign(1, static_cast<uint64_t>(turns));
  for (const size_t buffer : loops_[loop.number].buffers) {
    key_.push_back(reinterpret_cast<uintptr_t>(contents_.address(buffer, loop.replay_space)));
    key_.push_back(contents_.is_current(buffer, loop.replay_space) ? 1 : 0);
  }
  for (const Step& step : loop.body) {
    if (const auto* task = std::get_if<TaskStep>(&step.node)) {
      key_.insert(key_.end(), calls_[task->task].values.begin(), calls_[task->task].values.end());
    }
  }
}

/// Turns are recorded the second time that they come, so that a scalar which changes at every run costs no recordings.
void Executor::replay_turns(const LoopStep& loop, int64_t turns) {
  std::vector<Replay>& replays = loops_[loop.number].replays;
  make_key(loop, turns);
  const auto found = std::ranges::find(replays, key_, &Replay::key);
  if (found != replays.end() && !found->has_transfers) {
    if (!found->recording) found->recording = record(loop, turns);
    found->recording->replay();
    follow_turns(loop, turns);
    return;
  }
  const int64_t uploads = transfers_.uploads;
  for (int64_t turn = 0; turn < turns; ++turn) run_steps(loop.body);
  if (found != replays.end()) return;
  if (replays.size() == kKeptReplays) replays.erase(replays.begin());
  replays.push_back({.key = key_, .has_transfers = transfers_.uploads != uploads});
}

std::unique_ptr<Recording> Executor::record(const LoopStep& loop, int64_t turns) {
  std::vector<std::byte*> addresses(plan_.buffers.size());
  for (const size_t buffer : loops_[loop.number].buffers) {
    addresses[buffer] = contents_.address(buffer, loop.replay_space);
  }
  Space& space = contents_.space(loop.replay_space);
  const auto take = [&](const Step& step) {
    if (const auto* swap = std::get_if<SwapStep>(&step.node)) {
      std::swap(addresses[swap->first], addresses[swap->second]);
      return;
    }
    const size_t number = std::get<TaskStep>(step.node).task;
    const PlannedTask& task = plan_.tasks[number];
    for (size_t position = 0; position < task.uses.size(); ++position) {
      if (task.uses[position].buffer) calls_[number].data[position] = addresses[*task.uses[position].buffer];
    }
    space.run(*task.code, calls_[number].data);
  };
  return space.record([&] {
    for (int64_t turn = 0; turn < turns; ++turn) std::ranges::for_each(loop.body, take);
  });
}

void Executor::follow_turns(const LoopStep& loop, int64_t turns) {
  for (int64_t turn = 0; turn < turns; ++turn) {
    for (const Step& step : loop.body) {
      if (const auto* swap = std::get_if<SwapStep>(&step.node)) {
        contents_.swap(*swap);
        continue;
      }
      for (const Use& use : plan_.tasks[std::get<TaskStep>(step.node).task].uses) {
        if (use.writes) contents_.note_write(*use.buffer, loop.replay_space);
      }
    }
  }
}

}  // namespace tw::graph
