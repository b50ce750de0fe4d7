#include "sim/cuda/instructions.h"
#include "sim/cuda/machine.h"
#include "sim/cuda/numbers.h"

namespace tw::sim {
namespace {

/// For the instructions whose last operand is the mask of the lanes that take part.
void meet_by_mask(Machine& machine, Thread& thread) {
  machine.meet(thread, static_cast<uint32_t>(thread.in[thread.operation->inputs - 1]));
}

enum class Shuffle : uint8_t { Up, Down, Butterfly, Index };

/// The lane to read from, unless it is outside the segment.
std::optional<int> source_lane(Shuffle mode, int lane, uint64_t selector, uint64_t limits) {
  const auto b = static_cast<int>(selector & 31U);
  const auto clamp = static_cast<int>(limits & 31U);
  const auto segment = static_cast<int>(limits >> 8U & 31U);
  const int bound = (lane & segment) | (clamp & ~segment);
  if (mode == Shuffle::Up) return lane - b >= bound ? std::optional(lane - b) : std::nullopt;
  const int source = mode == Shuffle::Down        ? lane + b
                     : mode == Shuffle::Butterfly ? lane ^ b
                                                  : (lane & segment) | (b & ~segment);
  return source <= bound ? std::optional(source) : std::nullopt;
}

/// It orders no memory accesses. A lane that takes no part gives poison.
Operation decode_shuffle(Instruction& instruction) {
  const auto mode = static_cast<Shuffle>(instruction.require_any({"up", "down", "bfly", "idx"}));
  instruction.take_type("b32");
  instruction.output_with_predicate(32, false);
  for (int i = 0; i < 4; ++i) instruction.input(32);
  return {.execute = meet_by_mask, .collective = [=](Machine& machine, Warp& warp, uint32_t lanes) {
            for_each_lane(warp, lanes, [&](Thread& thread) {
              const int lane = thread.index % kLanes;
              const std::optional<int> source = source_lane(mode, lane, thread.in[1], thread.in[2]);
              const int from = source.value_or(lane);
              thread.out[0] = (lanes >> from & 1U) != 0 ? warp.threads[from].in[0] : kPoison;
              thread.out[1] = source ? 1 : 0;
            });
            machine.resume(warp, lanes);
          }};
}

Operation decode_vote(Instruction& instruction) {
  const int mode = instruction.require_any({"ballot", "any", "all"});
  instruction.output(instruction.take_type(mode == 0 ? "b32" : "pred").bits);
  instruction.input(1);
  instruction.input(32);
  return {.execute = meet_by_mask, .collective = [=](Machine& machine, Warp& warp, uint32_t lanes) {
            uint32_t ballot = 0;
            for_each_lane(warp, lanes,
                          [&](const Thread& thread) { ballot |= thread.in[0] != 0 ? thread.lane_bit : 0; });
            const bool holds = mode == 1 ? ballot != 0 : ballot == lanes;
            for_each_lane(warp, lanes, [&](Thread& thread) { thread.out[0] = mode == 0 ? ballot : holds ? 1 : 0; });
            machine.resume(warp, lanes);
          }};
}

Operation decode_elect(Instruction& instruction) {
  instruction.needs(90);
  instruction.output_with_predicate(32, true);
  instruction.input(32);
  return {.execute = meet_by_mask, .collective = [](Machine& machine, Warp& warp, uint32_t lanes) {
            const Thread& leader = first_lane(warp, lanes);
            for_each_lane(warp, lanes, [&](Thread& thread) {
              thread.out[0] = leader.index % kLanes;
              thread.out[1] = &thread == &leader ? 1 : 0;
            });
            machine.resume(warp, lanes);
          }};
}

Operation decode_warp_barrier(Instruction& instruction) {
  instruction.input(32);
  return {.execute = meet_by_mask, .collective = [](Machine& machine, Warp& warp, uint32_t lanes) {
            const uint32_t existing = kAllLanes >> (kLanes - warp.threads.size());
            machine.synchronize(warp, first_lane(warp, lanes).awaited & existing);
            machine.resume(warp, lanes);
          }};
}

Operation decode_trap(Instruction& /*instruction*/) {
  return {.execute = [](Machine& machine, Thread& thread) { machine.fault(thread, "executes a trap"); }};
}

Operation decode_sleep(Instruction& instruction) {
  instruction.input(instruction.take_type("u32").bits);
  return {.execute = [](Machine&, Thread&) {}};
}

/// Launches never overlap here.
Operation decode_dependency(Instruction& instruction) {
  instruction.needs(90);
  instruction.require_any({"launch_dependents", "wait"});
  return {.execute = [](Machine&, Thread&) {}};
}

}  // namespace

std::vector<Decoder> warp_decoders() {
  return {{"shfl.sync", decode_shuffle},          {"vote.sync", decode_vote}, {"elect.sync", decode_elect},
          {"bar.warp.sync", decode_warp_barrier}, {"trap", decode_trap},      {"nanosleep", decode_sleep},
          {"griddepcontrol", decode_dependency}};
}

}  // namespace tw::sim
