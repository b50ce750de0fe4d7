#include <fmt/core.h>

#include <cstring>
#include <utility>

#include "sim/cuda/instructions.h"
#include "sim/cuda/machine.h"

namespace tw::sim {
namespace {

/// An mbarrier's eight bytes hold this plus its number, so that one which was overwritten is noticed.
constexpr uint64_t kMbarrierMark = 0x7FC1'BA44'0000'0000;
constexpr size_t kMbarrierBytes = 8;
/// Of arrivals and of bytes.
constexpr int64_t kMostCount = (1 << 20) - 1;

uint64_t number_of(const Location& location) {
  uint64_t word = 0;
  std::memcpy(&word, location.data(), sizeof word);
  return word - kMbarrierMark;
}

Location locate_mbarrier(Machine& machine, Thread& thread, Space space, uint64_t address, AccessKind kind) {
  const Location location = machine.locate(thread, space, address, kMbarrierBytes, kMbarrierBytes, kind);
  if (!location.memory->block) machine.fault(thread, "uses an mbarrier that is not in shared memory");
  machine.check(thread, location, kind);
  return location;
}

Mbarrier& mbarrier_at(Machine& machine, const Thread& thread, const Location& location) {
  const uint64_t number = number_of(location);
  if (number >= machine.mbarriers.size() || machine.mbarriers[number].location.data() != location.data()) {
    machine.fault(thread,
                  fmt::format("uses an mbarrier at {} that is not initialised, or was overwritten",
                              Machine::describe(location, thread)),
                  "synchronise all who use it after mbarrier.init");
  }
  return machine.mbarriers[number];
}

void write_word(Machine& machine, Thread& thread, Space space, uint64_t word) {
  std::memcpy(locate_mbarrier(machine, thread, space, thread.in[0], AccessKind::Write).data(), &word, sizeof word);
}

int checked_count(Machine& machine, Thread& thread, uint64_t operand, int64_t least) {
  const auto count = static_cast<int32_t>(operand);
  if (count < least || count > kMostCount) {
    machine.fault(thread, fmt::format("gives {} the count {}, outside {} to {}", thread.operation->name, count, least,
                                      kMostCount));
  }
  return count;
}

void wake_waiters(Machine& machine, Mbarrier& barrier) {
  for (Thread* thread : barrier.waiting) machine.resume(*thread->warp, thread->lane_bit);
  barrier.waiting.clear();
}

void complete_phase_if_due(Machine& machine, Mbarrier& barrier) {
  machine.progressed = true;
  if (barrier.pending_arrivals != 0 || barrier.pending_bytes != 0) return;
  barrier.meeting.add(barrier.actor, barrier.epoch);
  machine.advance(barrier.epoch);
  barrier.completed = barrier.meeting.snapshot();
  barrier.pending_arrivals = barrier.expected_arrivals;
  ++barrier.phase;
  wake_waiters(machine, barrier);
}

Space take_mbarrier_space(Instruction& instruction, bool may_be_remote) {
  instruction.needs(80);
  instruction.take_type("b64");
  const Space space = instruction.take_space();
  if (space == Space::Global || (space == Space::SharedCluster && !may_be_remote)) {
    instruction.refuse("works only on the block's own shared memory");
  }
  return space;
}

Operation decode_init(Instruction& instruction) {
  const Space space = take_mbarrier_space(instruction, false);
  instruction.address(space);
  instruction.input(32);
  return {.execute = [=](Machine& machine, Thread& thread) {
    const int count = checked_count(machine, thread, thread.in[1], 1);
    write_word(machine, thread, space, kMbarrierMark + machine.mbarriers.size());
    machine.mbarriers.push_back({.location = locate_mbarrier(machine, thread, space, thread.in[0], AccessKind::Write),
                                 .actor = machine.new_actor(),
                                 .epoch = thread.view.epoch,
                                 .initialization = Machine::access_by(thread, AccessKind::Write),
                                 .expected_arrivals = count,
                                 .pending_arrivals = count});
  }};
}

Operation decode_invalidate(Instruction& instruction) {
  const Space space = take_mbarrier_space(instruction, false);
  instruction.address(space);
  return {.execute = [=](Machine& machine, Thread& thread) {
    find_mbarrier(machine, thread, space, thread.in[0]);
    write_word(machine, thread, space, kPoison);
  }};
}

Operation decode_expect(Instruction& instruction) {
  instruction.needs(90);
  instruction.take("relaxed");
  instruction.take_any({"cta", "cluster"});
  const Space space = take_mbarrier_space(instruction, true);
  instruction.address(space);
  instruction.input(32);
  return {.execute = [=](Machine& machine, Thread& thread) {
    Mbarrier& barrier = find_mbarrier(machine, thread, space, thread.in[0]);
    complete_bytes(machine, barrier, -checked_count(machine, thread, thread.in[1], 0));
  }};
}

Operation decode_arrive(Instruction& instruction) {
  const bool expects = instruction.take("expect_tx");
  const bool releases = instruction.take_any({"release", "relaxed"}) != 1;
  instruction.take_any({"cta", "cluster"});
  const Space space = take_mbarrier_space(instruction, true);
  instruction.output(64);
  if (space == Space::SharedCluster && !instruction.output_texts[0].empty()) instruction.refuse("returns only to '_'");
  instruction.address(space);
  const bool has_count = expects || instruction.has_operand();
  if (has_count) {
    instruction.needs(90);
    instruction.input(32);
  }
  return {.execute = [=](Machine& machine, Thread& thread) {
    Mbarrier& barrier = find_mbarrier(machine, thread, space, thread.in[0]);
    const int count = has_count ? checked_count(machine, thread, thread.in[1], expects ? 0 : 1) : 1;
    if (expects) barrier.pending_bytes += count;
    barrier.pending_arrivals -= expects ? 1 : count;
    if (barrier.pending_arrivals < 0) {
      machine.fault(thread,
                    fmt::format("arrives on the mbarrier at {}, whose phase {} already has its {} arrivals",
                                Machine::describe(barrier.location, thread), barrier.phase, barrier.expected_arrivals));
    }
    if (releases) machine.release(thread, barrier.meeting);
    thread.out[0] = barrier.phase;
    complete_phase_if_due(machine, barrier);
  }};
}

/// The operand is a parity, or the phase that an arrival returned. The thread sleeps until that phase ends, and then
/// looks again, so that a barrier which runs two phases ahead is missed here as it would be on the chip.
Operation decode_wait(Instruction& instruction) {
  if (instruction.name().starts_with("mbarrier.try_wait")) instruction.needs(90);
  const bool by_parity = instruction.take("parity");
  const bool acquires = instruction.take_any({"acquire", "relaxed"}) != 1;
  instruction.take_any({"cta", "cluster"});
  const Space space = take_mbarrier_space(instruction, false);
  instruction.output(1);
  instruction.address(space);
  instruction.input(by_parity ? 32 : 64);
  if (instruction.has_operand()) instruction.input(32);
  return {.execute = [=](Machine& machine, Thread& thread) {
    Mbarrier& barrier = find_mbarrier(machine, thread, space, thread.in[0]);
    const auto is_over = [&] { return (barrier.phase & 1U) != (thread.in[1] & 1U); };
    if (!is_over()) {
      thread.wait = Wait::Mbarrier;
      thread.awaited = static_cast<uint32_t>(number_of(barrier.location));
      barrier.waiting.push_back(&thread);
      machine.suspend();
    }
    thread.out[0] = is_over() ? 1 : 0;
    if (is_over() && acquires) machine.teacher.teach(thread.view, barrier.completed);
  }};
}

}  // namespace

Mbarrier& find_mbarrier(Machine& machine, Thread& thread, Space space, uint64_t address) {
  return mbarrier_at(machine, thread, locate_mbarrier(machine, thread, space, address, AccessKind::Atomic));
}

Mbarrier& find_mbarrier_for_tma(Machine& machine, Thread& thread, Space space, uint64_t address) {
  const Location location = machine.locate(thread, space, address, kMbarrierBytes, kMbarrierBytes, AccessKind::Atomic);
  Mbarrier& barrier = mbarrier_at(machine, thread, location);
  const Access& start = barrier.initialization;
  if (!thread.view.follows(start.actor, start.epoch)) machine.check(thread, location, AccessKind::Atomic);
  if (!barrier.is_fenced) {
    machine.fault(thread, "gives TMA an mbarrier whose initialisation was followed by no fence",
                  "execute fence.mbarrier_init or fence.proxy.async after mbarrier.init", {{"that", start.place}});
  }
  return barrier;
}

void complete_bytes(Machine& machine, Mbarrier& barrier, int64_t bytes) {
  barrier.pending_bytes -= bytes;
  complete_phase_if_due(machine, barrier);
}

bool time_out_mbarrier_waits(Machine& machine) {
  bool any = false;
  for (Mbarrier& barrier : machine.mbarriers) {
    any = any || !barrier.waiting.empty();
    wake_waiters(machine, barrier);
  }
  return any;
}

std::vector<Decoder> mbarrier_decoders() {
  return {{"mbarrier.init", decode_init},        {"mbarrier.inval", decode_invalidate},
          {"mbarrier.expect_tx", decode_expect}, {"mbarrier.arrive", decode_arrive},
          {"mbarrier.try_wait", decode_wait},    {"mbarrier.test_wait", decode_wait}};
}

}  // namespace tw::sim
