#include "graph/forecast.h"

#include <fmt/core.h>

#include "support/integer.h"

namespace tw::graph {
namespace {

constexpr const char* kEmptyHint =
    "a repeat may have no turns, or a swap may bring in a buffer that nothing has written: bind that buffer to an "
    "array";

class Forecaster {
 public:
  Forecaster(const Plan& plan, const std::vector<int64_t>& turns, const Forecast* earlier)
      : plan_(plan), turns_(turns) {
    result_.calls.resize(plan.tasks.size());
    for (size_t number = 0; number < plan.buffers.size(); ++number) {
      const PlannedBuffer& buffer = plan.buffers[number];
      SpaceSet current = buffer.has_array() ? only(kHost) : 0;
      if (earlier != nullptr && buffer.has_array() && buffer.role != Role::Bound) current = earlier->current[number];
      result_.current.push_back(current);
    }
  }

  Forecast run() && {
    follow(plan_.steps, 1);
    for (size_t number = 0; number < plan_.buffers.size(); ++number) {
      const PlannedBuffer& buffer = plan_.buffers[number];
      if (buffer.has_array() && result_.current[number] == 0) {
        fail(Code::Name, fmt::format("'{}' would hold nothing at the end of a run", buffer.name), {}, kEmptyHint);
      }
      if (buffer.role == Role::Bound) fetch({number, kHost}, nullptr, 1);
    }
    return std::move(result_);
  }

 private:
  void fetch(Need need, const Step* before, int64_t times) {
    bring(result_.current[need.buffer], need.space, [&](Direction direction, size_t space) {
      int64_t& count = result_.transfers[{before, need.buffer, direction, space}];
      count = saturating_add(count, times);
    });
  }

  void follow(const std::vector<Step>& steps, int64_t times) {
    for (const Step& step : steps) {
      if (const auto* task = std::get_if<TaskStep>(&step.node)) {
        follow_task(task->task, step, times);
      } else if (const auto* swap = std::get_if<SwapStep>(&step.node)) {
        std::swap(result_.current[swap->first], result_.current[swap->second]);
      } else {
        follow_loop(std::get<LoopStep>(step.node), step, times);
      }
    }
  }

  void follow_task(size_t number, const Step& step, int64_t times) {
    const PlannedTask& task = plan_.tasks[number];
    for (const Use& use : task.uses) {
      if (use.reads && result_.current[*use.buffer] == 0) fail_empty(task, *use.buffer);
      if (use.reads) fetch({*use.buffer, task.space}, &step, times);
      if (use.writes) result_.current[*use.buffer] = only(task.space);
    }
    result_.calls[number] = saturating_add(result_.calls[number], times);
  }

  /// A turn depends only on where the buffers are, so once that recurs, one round of turns stands for all the rest.
  void follow_loop(const LoopStep& loop, const Step& step, int64_t times) {
    int64_t left = turns_[loop.number];
    if (left == 0) return;
    for (const Need need : loop.needs) {
      // The task that reads an empty buffer reports it.
      if (result_.current[need.buffer] != 0) fetch(need, &step, times);
    }
    std::map<std::vector<SpaceSet>, int64_t> left_at;
    for (; left > 0 && left_at.emplace(result_.current, left).second; --left) follow(loop.body, times);
    if (left == 0) return;
    const int64_t period = left_at.at(result_.current) - left;
    for (int64_t turn = 0; left >= period && turn < period; ++turn) {
      follow(loop.body, saturating_mul(times, left / period));
    }
    for (int64_t turn = 0; turn < left % period; ++turn) follow(loop.body, times);
  }

  [[noreturn]] void fail_empty(const PlannedTask& task, size_t buffer) const {
    fail(Code::Name,
         fmt::format("task '{}' would read '{}' before anything has written it", task.typed.name,
                     plan_.buffers[buffer].name),
         {}, kEmptyHint);
  }

  const Plan& plan_;
  const std::vector<int64_t>& turns_;
  Forecast result_;
};

}  // namespace

Forecast forecast(const Plan& plan, const std::vector<int64_t>& turns, const Forecast* earlier) {
  return Forecaster(plan, turns, earlier).run();
}

void check_reads(const Plan& plan, const std::vector<int64_t>& turns) { forecast(plan, turns); }

}  // namespace tw::graph
