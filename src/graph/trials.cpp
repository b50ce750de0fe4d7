#include "graph/trials.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <set>
#include <tuple>

#include "graph/forecast.h"
#include "graph/host_arrays.h"
#include "graph/timeline.h"
#include "runtime/memory.h"
#include "target/devices.h"

namespace tw::graph {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
constexpr int kMostTimings = 20;
constexpr double kTimingSeconds = 0.02;

/// The best of a few times, which `time` returns.
template <typename Time>
double best_seconds(const Time& time) {
  const Clock::time_point start = Clock::now();
  double best = time();
  for (int count = 1; count < kMostTimings && seconds_since(start) < kTimingSeconds; ++count) {
    best = std::min(best, time());
  }
  return best;
}

/// One task with memory of its own: a copy of each array that it reads, and zeros for what other tasks would write.
class Bench {
 public:
  Bench(const PlannedTask& task, const Plan& plan, const Description& description)
      : task_(task), plan_(plan), space_(open_space(plan.spaces[task.space])), inputs_(task.uses.size()) {
    space_->reserve(std::array{task.code.get()});
    for (size_t position = 0; position < task.uses.size(); ++position) add_argument(position, description);
  }

  double time() {
    for (size_t position = 0; position < data_.size(); ++position) {
      if (task_.uses[position].reads && task_.uses[position].writes) load(position);
    }
    const Clock::time_point start = Clock::now();
    try {
      space_->run(*task_.code, data_);
    } catch (const Error& error) {
      // The zeros may be to blame. If they are not, the real run will say so.
      if (error.code() != Code::Index) throw;
    }
    space_->wait();
    return seconds_since(start);
  }

 private:
  /// The array for such a buffer may hold anything, as from `numpy.empty`, and a loop's bound may come from it.
  [[nodiscard]] bool is_earlier_result(size_t buffer) const {
    const auto makes = [&](const Use& use) { return use.buffer == buffer && !use.reads; };
    return std::any_of(plan_.tasks.data(), &task_,
                       [&](const PlannedTask& earlier) { return std::ranges::any_of(earlier.uses, makes); });
  }

  void add_argument(size_t position, const Description& description) {
    const Use& use = task_.uses[position];
    Block& input = inputs_[position];
    if (!use.buffer) {
      input = Block(sizeof(uint64_t), "a scalar");
      store_scalar(*task_.typed.signature.arguments[position].type, input.data(),
                   task_.typed.value_at(position, description));
      data_.push_back(input.data());
      return;
    }
    const PlannedBuffer& buffer = plan_.buffers[*use.buffer];
    const std::string purpose = fmt::format("a trial copy of '{}'", buffer.name);
    data_.push_back(space_->allocate(buffer.type.bytes(), purpose));
    if (!use.reads) return;
    input = Block(buffer.type.bytes(), purpose);
    if (buffer.has_array() && !is_earlier_result(*use.buffer)) {
      gather(description.arrays.at(buffer.name)->view(), input.data());
    } else {
      std::fill_n(input.data(), buffer.type.bytes(), std::byte{0});
    }
    load(position);
    if (!use.writes) input = Block();
  }

  void load(size_t position) {
    space_->upload(data_[position], inputs_[position].data(), plan_.buffers[*task_.uses[position].buffer].type.bytes());
  }

  const PlannedTask& task_;
  const Plan& plan_;
  std::unique_ptr<Space> space_;
  std::vector<Block> inputs_;
  std::vector<std::byte*> data_;
};

double time_transfer(const Place& place, int64_t bytes, Direction direction) {
  constexpr std::string_view kPurpose = "a trial transfer";
  try {
    const std::unique_ptr<Space> space = open_space(place);
    std::byte* device = space->allocate(bytes, kPurpose);
    const Block host(bytes, kPurpose);
    std::fill_n(host.data(), bytes, std::byte{0});
    space->upload(device, host.data(), bytes);
    return best_seconds([&] {
      const Clock::time_point start = Clock::now();
      if (direction == Direction::Upload) {
        space->upload(device, host.data(), bytes);
      } else {
        space->download(host.data(), device, bytes);
      }
      return seconds_since(start);
    });
  } catch (const Error& error) {
    if (error.code() != Code::Resources) throw;
    return kNever;
  }
}

void compile_for(const std::string& target, PlannedTask& task, Plan& plan) {
  task.kernel = &task.typed.family->on(target);
  task.code = task.kernel->specialize(task.typed.signature);
  task.space = plan.space_of(task.kernel->options().target);
}

bool has_choice(const TypedTask& task) { return task.targets.size() > 1 || task.targets.front() == kFastest; }

class Chooser {
 public:
  Chooser(Plan& plan, const Description& description)
      : plan_(plan), description_(description), turns_(plan.turns(description)) {}

  void try_task(size_t number) {
    PlannedTask& task = plan_.tasks[number];
    Choice& choice = choices_.emplace_back(Choice{.task = number});
    Diagnostic refusal{.code = Code::Device,
                       .message = fmt::format("task '{}': none of its devices takes it", task.typed.name),
                       .hint = "mend one of these, or add a target such as 'cpu'"};
    for (const std::string& target : candidates_for(task.typed)) {
      Trial& trial = task.trials.emplace_back(Trial{.target = target});
      try {
        compile_for(target, task, plan_);
        trial.task_seconds = call_seconds(task);
        choice.options.push_back({task.trials.size() - 1, task.space});
      } catch (const Error& error) {
        trial.refusal = fmt::format("error[{}]: {}", name_of(error.code()), error.diagnostic().message);
        refusal.notes.push_back(fmt::format("{}: {}", target, trial.refusal));
      }
    }
    if (choice.options.empty()) throw Error(std::move(refusal));
  }

  /// Moving one task at a time never finds that a whole chain should move, so each device is also a starting point.
  void choose() {
    if (choices_.empty()) return;
    std::vector<Choice> best;
    double best_total = kNever;
    for (size_t space = 0; space < plan_.spaces.size(); ++space) {
      for (Choice& choice : choices_) {
        const auto there = std::ranges::find(choice.options, space, &Option::space);
        pick(choice, there == choice.options.end() ? 0 : static_cast<size_t>(there - choice.options.begin()));
      }
      if (const double total = descend(); best.empty() || total < best_total) {
        best = choices_;
        best_total = total;
      }
    }
    choices_ = best;
    for (Choice& choice : choices_) pick(choice, choice.picked);
    for (Choice& choice : choices_) settle(choice);
  }

 private:
  struct Option {
    size_t trial = 0;
    size_t space = kHost;
  };

  struct Choice {
    size_t task = 0;
    std::vector<Option> options;
    size_t picked = 0;
  };

  static std::vector<std::string> candidates_for(const TypedTask& task) {
    std::vector<std::string> targets;
    const auto add = [&](const std::string& target) {
      if (std::ranges::count(targets, target) == 0) targets.push_back(target);
    };
    for (const std::string& target : task.targets) {
      if (target != kFastest) {
        add(target);
        continue;
      }
      for (const Target& device : list_devices()) {
        if (device.kind != TargetKind::Interpreter) add(device.spelling);
      }
    }
    return targets;
  }

  double call_seconds(const PlannedTask& task) {
    if (!calls_.contains(task.code)) {
      Bench bench(task, plan_, description_);
      bench.time();
      calls_[task.code] = best_seconds([&] { return bench.time(); });
    }
    return calls_.at(task.code);
  }

  void pick(Choice& choice, size_t option) {
    choice.picked = option;
    plan_.tasks[choice.task].space = choice.options[option].space;
  }

  /// Of a run after the first in which every array has changed, less the tasks that have no choice.
  double run_seconds() {
    const Forecast first = forecast(plan_, turns_);
    const Forecast later = forecast(plan_, turns_, &first);
    double seconds = 0;
    for (const Choice& choice : choices_) {
      const Trial& trial = plan_.tasks[choice.task].trials[choice.options[choice.picked].trial];
      seconds += static_cast<double>(later.calls[choice.task]) * trial.task_seconds;
    }
    for (const auto& [site, count] : later.transfers) {
      const int64_t bytes = plan_.buffers[site.buffer].type.bytes();
      const auto [known, is_new] = transfers_.try_emplace({site.space, bytes, site.direction});
      if (is_new) known->second = time_transfer(plan_.spaces[site.space], bytes, site.direction);
      seconds += static_cast<double>(count) * known->second;
    }
    return seconds;
  }

  double descend() {
    double total = run_seconds();
    for (bool is_better = true; is_better;) {
      const double before = total;
      for (Choice& choice : choices_) {
        size_t best = choice.picked;
        for (size_t option = 0; option < choice.options.size(); ++option) {
          pick(choice, option);
          if (const double seconds = run_seconds(); seconds < total) std::tie(best, total) = std::pair(option, seconds);
        }
        pick(choice, best);
      }
      is_better = total < before;
    }
    return total;
  }

  void settle(Choice& choice) {
    PlannedTask& task = plan_.tasks[choice.task];
    const size_t picked = choice.picked;
    for (size_t option = 0; option < choice.options.size(); ++option) {
      pick(choice, option);
      task.trials[choice.options[option].trial].run_seconds = run_seconds();
    }
    pick(choice, picked);
    compile_for(task.trials[choice.options[picked].trial].target, task, plan_);
  }

  Plan& plan_;
  const Description& description_;
  std::vector<int64_t> turns_;
  std::vector<Choice> choices_;
  std::map<std::shared_ptr<const Specialization>, double> calls_;
  std::map<std::tuple<size_t, int64_t, Direction>, double> transfers_;
};

}  // namespace

void place_tasks(Plan& plan, const Description& description) {
  for (PlannedTask& task : plan.tasks) {
    if (!has_choice(task.typed)) within(task.typed, [&] { compile_for(task.typed.targets.front(), task, plan); });
  }
  Chooser chooser(plan, description);
  for (size_t number = 0; number < plan.tasks.size(); ++number) {
    if (has_choice(plan.tasks[number].typed)) chooser.try_task(number);
  }
  chooser.choose();
  // Devices that lost take no part in a run.
  plan.spaces.resize(1);
  for (PlannedTask& task : plan.tasks) task.space = plan.space_of(task.kernel->options().target);
}

void rehearse(const Plan& plan, const Description& description) {
  std::set<const Specialization*> done;
  for (const PlannedTask& task : plan.tasks) {
    if (plan.spaces[task.space].kind != Place::Kind::OpenCl || !task.trials.empty()) continue;
    if (done.insert(task.code.get()).second) within(task.typed, [&] { Bench(task, plan, description).time(); });
  }
}

}  // namespace tw::graph
