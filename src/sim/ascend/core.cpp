#include "sim/ascend/core.h"

#include <fmt/core.h>

#include <cstdarg>
#include <cstring>
#include <utility>

#include "sim/ascend/translate.h"
#include "support/diagnostic.h"

namespace tw::sim::ascend {
namespace {

// These three are assumed, as no figures are published.
constexpr size_t kQueueDepth = 64;
constexpr float kIssueCycles = 2;
constexpr float kScalarAccessCycles = 2;

constexpr int64_t kAllPipes = kPipes;
/// An instruction does not follow the earlier ones of its own pipe, so its observer is no pipe.
constexpr Actor kNoPipe = kPipes;

thread_local Core* current_core = nullptr;

size_t flag_of(const Command& command) {
  const auto [from, to, id] = std::tie(command.numbers[0], command.numbers[1], command.numbers[2]);
  return (static_cast<size_t>(from) * kPipes + static_cast<size_t>(to)) * kEventIds + static_cast<size_t>(id);
}

std::string describe_flag(size_t flag) {
  return fmt::format("flag {} from {} to {}", flag % kEventIds, name_of(static_cast<Pipe>(flag / kEventIds / kPipes)),
                     name_of(static_cast<Pipe>(flag / kEventIds % kPipes)));
}

}  // namespace

std::span<const Instruction> instructions() {
  static const std::vector<Instruction> all = [] {
    const std::vector<Parameter> flag = {{"from", 0, kPipes - 1}, {"to", 0, kPipes - 1}, {"id", 0, kEventIds - 1}};
    std::vector<Instruction> list = {
        {"set_flag", Pipe::S, flag}, {"wait_flag", Pipe::S, flag}, {"pipe_barrier", Pipe::S, {{"pipe", 0, kAllPipes}}}};
    add_copy_instructions(list);
    add_vector_instructions(list);
    add_cube_instructions(list);
    return list;
  }();
  return all;
}

Core::Core(const Image& image, std::deque<Memory>& global) : image_(image), global_(global) {
  for (size_t number = 0; number < kCoreMemories; ++number) {
    const auto which = static_cast<CoreMemory>(number);
    Memory& memory = own_.emplace_back(std::string(name_of(which)), image.chip.bytes_of(which), true);
    memory.is_global = false;
    memory.shadow.emplace(memory.size, Shadow::History::Forgotten);
  }
}

std::vector<Import> Core::imports() {
  std::vector<Import> list = Hooks<Core>::imports();
  list.emplace_back("tw_issue", issue);
  list.emplace_back("tw_block", +[] { return current_core->block_; });
  list.emplace_back("tw_base", +[](int memory) { return current_core->own_[static_cast<size_t>(memory)].data.data(); });
  list.emplace_back("tw_from_half", +[](uint16_t bits) { return half_to_float(ScalarType::F16, bits); });
  list.emplace_back("tw_to_half", +[](float value) { return round_to_half(ScalarType::F16, value); });
  list.emplace_back(
      "tw_parameter", +[](int position) {
        Core& core = *current_core;
        uint64_t value = 0;
        core.guarded([&] {
          if (position >= std::ssize(core.parameters_)) core.fault("takes more parameters than it was given");
          std::memcpy(&value, core.parameters_[static_cast<size_t>(position)], sizeof value);
        });
        return value;
      });
  return list;
}

/// The compiled code has no tables to unwind by, so an exception leaves through the scheduler.
template <typename Action>
void Core::guarded(const Action& action) {
  try {
    action();
    return;
  } catch (...) {
    scheduler_->set_failure(std::current_exception());
  }
  scheduler_->abandon();
}

void Core::run(const std::string& function, std::span<void*> parameters, int64_t block, uint64_t seed,
               Timeline& timeline) {
  const auto entry = reinterpret_cast<void (*)()>(image_.module.find(std::string(kEntryPrefix) + function));
  function_ = function;
  parameters_ = parameters;
  block_ = block;
  timeline_ = &timeline;
  start_ = ++now_;
  has_ended_ = false;
  vector_mask.reset();
  flags_ = {};
  for (Unit& each : units_) each = {.observer = {.actor = kNoPipe}};
  unit(Pipe::S) = {.observer = {.epoch = start_}, .epoch = start_};
  for (Memory& memory : own_) {
    std::fill_n(memory.data.begin(), memory.written_end, Memory::kFresh);
    std::fill_n(memory.junk.begin(), std::exchange(memory.written_end, 0), 1);
  }
  for (std::deque<Memory>* memories : {&own_, &global_}) {
    for (Memory& memory : *memories) {
      if (memory.shadow) memory.shadow->start_round(start_);
    }
  }
  scheduler_.emplace(kPipes, seed, [&](int task) {
    if (task == 0) entry();
    guarded([&] { run_pipe(running()); });
  });
  for (size_t pipe = 0; pipe < kPipes; ++pipe) scheduler_->wake(static_cast<int>(pipe), 1);
  current_core = this;
  scheduler_->run();
  check_end();
}

Pipe Core::running() const { return blamed_.value_or(static_cast<Pipe>(scheduler_->current() / kGroupTasks)); }

template <typename Condition>
void Core::wait_until(const Condition& condition) {
  if (!condition()) wake_others();
  while (!condition()) {
    unit(running()).is_suspended = true;
    scheduler_->suspend();
  }
}

void Core::wake_others() {
  for (size_t pipe = 0; pipe < kPipes; ++pipe) {
    if (std::exchange(units_.at(pipe).is_suspended, false)) scheduler_->wake(static_cast<int>(pipe), 1);
  }
}

void Core::run_pipe(Pipe pipe) {
  if (pipe == Pipe::S) {
    require_idle_pipes();
    drain();
    has_ended_ = true;
    wake_others();
    return;
  }
  std::deque<Command>& queue = unit(pipe).queue;
  for (;; queue.pop_front()) {
    wait_until([&] { return !queue.empty() || has_ended_; });
    if (queue.empty()) return;
    execute(queue.front());
  }
}

// NOLINTNEXTLINE(cert-dcl50-cpp): as at its declaration
void Core::issue(int instruction, int count, uint64_t types, ...) {
  Core& core = *current_core;
  Command command{.instruction = &instructions()[static_cast<size_t>(instruction)],
                  .place = core.image_.module.place_of(__builtin_return_address(0))};
  va_list arguments;
  va_start(arguments, types);
  for (size_t at = 0; at < std::min(static_cast<size_t>(count), kMostArguments); ++at)
    command.numbers.at(at) = va_arg(arguments, int64_t);
  va_end(arguments);
  core.unit(Pipe::S).place = command.place;
  core.unit(Pipe::S).doing = command.instruction->name;
  core.guarded([&] {
    core.check_arguments(command, static_cast<size_t>(count), types);
    core.dispatch(command);
  });
}

void Core::note_issue(Event::Kind kind, Pipe pipe) {
  timeline_->push_back({.kind = kind, .pipe = pipe, .cycles = std::exchange(scalar_cycles_, 0) + kIssueCycles});
}

void Core::dispatch(const Command& command) {
  const Instruction& instruction = *command.instruction;
  const int64_t named = command.numbers.at(instruction.name == "wait_flag" ? 1 : 0);
  if (instruction.execute == nullptr && named == kAllPipes) {
    drain();
    return;
  }
  const Pipe pipe = instruction.execute != nullptr ? instruction.pipe : static_cast<Pipe>(named);
  note_issue(Event::Kind::Issue, pipe);
  if (pipe == Pipe::S) {
    execute(command);
    return;
  }
  std::deque<Command>& queue = unit(pipe).queue;
  wait_until([&] { return queue.size() < kQueueDepth; });
  queue.push_back(command);
}

void Core::execute(const Command& command) {
  const Pipe pipe = running();
  Unit& self = unit(pipe);
  const Instruction& instruction = *command.instruction;
  self.place = command.place;
  self.doing = instruction.name;
  self.epoch = ++now_;
  if (instruction.execute != nullptr) {
    self.worked = self.epoch;
    const Cost cost = instruction.execute(*this, command);
    timeline_->push_back({Event::Kind::Work, pipe, 0, static_cast<float>(cost.cycles), static_cast<float>(cost.latency),
                          static_cast<float>(cost.bytes_read)});
  } else if (instruction.name == "set_flag") {
    set_flag(command);
  } else if (instruction.name == "wait_flag") {
    wait_flag(command);
  } else {
    self.observer.known = all_so_far(pipe);
    timeline_->push_back({Event::Kind::Barrier, pipe});
  }
  if (pipe == Pipe::S) self.epoch = self.observer.epoch = ++now_;
}

VectorClock Core::all_so_far(Pipe pipe) {
  Meeting meeting;
  meeting.add(unit(pipe).observer.known);
  meeting.add(static_cast<Actor>(pipe), unit(pipe).epoch);
  return meeting.snapshot();
}

void Core::set_flag(const Command& command) {
  const size_t number = flag_of(command);
  Flag& flag = flags_.at(number);
  if (command.numbers[0] == command.numbers[1]) fault("names one pipe twice", "use pipe_barrier");
  if (flag.is_raised || !unit(running()).observer.follows(static_cast<Actor>(command.numbers[1]), flag.lowered)) {
    fault(fmt::format("is a hazard: it may set {} again before the wait for its last set", describe_flag(number)),
          "use another id, or a flag in the other direction", flag.place);
  }
  flag = {.is_raised = true, .clock = all_so_far(running()), .place = command.place};
  timeline_->push_back({Event::Kind::Set, running(), static_cast<uint8_t>(number)});
}

void Core::wait_flag(const Command& command) {
  const size_t number = flag_of(command);
  Flag& flag = flags_.at(number);
  wait_until([&] { return flag.is_raised; });
  Teacher().teach(unit(running()).observer, flag.clock);
  flag = {.lowered = unit(running()).epoch, .place = command.place};
  timeline_->push_back({Event::Kind::Wait, running(), static_cast<uint8_t>(number)});
}

void Core::wait_for_queues() {
  wait_until([&] { return std::ranges::all_of(units_, [](const Unit& each) { return each.queue.empty(); }); });
}

void Core::drain() {
  wait_for_queues();
  const auto everything = std::make_shared<const std::vector<Epoch>>(kPipes, now_);
  for (Unit& each : units_) each.observer.known = everything;
  unit(Pipe::S).epoch = unit(Pipe::S).observer.epoch = ++now_;
  note_issue(Event::Kind::Drain, Pipe::S);
}

void Core::require_idle_pipes() {
  wait_for_queues();
  for (size_t pipe = 1; pipe < kPipes; ++pipe) {
    const Epoch last = units_.at(pipe).worked;
    if (last == 0 || unit(Pipe::S).observer.follows(static_cast<Actor>(pipe), last)) continue;
    blamed_ = static_cast<Pipe>(pipe);
    fault("may still be running when the kernel ends", "end it with pipe_barrier(PIPE_ALL)");
  }
}

void Core::check_end() {
  for (size_t pipe = kPipes; pipe-- > 0 && !has_ended_;) {
    const Unit& stuck = units_.at(pipe);
    if (pipe > 0 && stuck.queue.empty()) continue;
    blamed_ = static_cast<Pipe>(pipe);
    fault("is in a deadlock: nothing will set its flag", "each wait_flag needs one set_flag");
  }
  for (size_t number = 0; number < flags_.size(); ++number) {
    if (!flags_.at(number).is_raised) continue;
    blamed_ = static_cast<Pipe>(number / kEventIds / kPipes);
    unit(*blamed_).place = flags_.at(number).place;
    unit(*blamed_).doing = "set_flag";
    fault(fmt::format("is unmatched: the kernel ends with {} raised", describe_flag(number)),
          "each set_flag needs one wait_flag");
  }
}

void Core::access(uintptr_t address, size_t bytes, bool writes, const void* caller) {
  Core& core = *current_core;
  if (core.scheduler_->is_on_stack(address) || (!writes && core.image_.module.holds(address, bytes))) return;
  core.unit(Pipe::S).place = core.image_.module.place_of(caller);
  core.unit(Pipe::S).doing = "scalar code";
  core.scalar_cycles_ += kScalarAccessCycles;
  core.guarded([&] { core.scalar_access(address, bytes, writes ? AccessKind::Write : AccessKind::Read); });
}

void Core::misbehave(const char* what, uintptr_t /*address*/, const void* caller) {
  Core& core = *current_core;
  core.unit(Pipe::S).place = core.image_.module.place_of(caller);
  core.unit(Pipe::S).doing = "scalar code";
  core.guarded([&] { core.fault(what); });
  __builtin_unreachable();
}

}  // namespace tw::sim::ascend
