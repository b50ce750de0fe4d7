#include <fmt/core.h>

#include <algorithm>

#include "sim/cuda/instructions.h"
#include "sim/cuda/machine.h"

namespace tw::sim {
namespace {

/// A thread that has exited counts as arrived.
void add_exited(const Warp& warp, Meeting& meeting) {
  if (warp.live == kAllLanes) return;
  for (const Thread& thread : warp.threads) {
    if ((warp.live & thread.lane_bit) == 0) meeting.add(thread.view);
  }
}

/// The lanes of a warp keep one epoch, so that the shadow remembers their reads in one entry.
void release_warp(Machine& machine, Warp& warp, Meeting& meeting) {
  const Epoch epoch = machine.fresh_epoch();
  for_each_lane(warp, warp.live, [&](Thread& thread) {
    meeting.add(thread.view);
    thread.view.epoch = epoch;
  });
  add_exited(warp, meeting);
}

void open_if_complete(Machine& machine, Block& block, NamedBarrier& barrier) {
  const bool for_all = barrier.expected_threads == 0;
  const int expected = for_all ? block.live_warps : static_cast<int>(barrier.expected_threads / kLanes);
  if (barrier.arrived_warps == 0 || barrier.arrived_warps < expected) return;
  for (const Warp& warp : block.warps) {
    if (for_all && warp.live == 0) add_exited(warp, barrier.meeting);
  }
  const VectorClock known = barrier.meeting.snapshot();
  for (Warp* warp : barrier.waiting) {
    for_each_lane(*warp, warp->live, [&](Thread& thread) { thread.view.known = known; });
    machine.resume(*warp, warp->live);
  }
  barrier.meeting.clear();
  barrier.waiting.clear();
  barrier.arrived_warps = 0;
  machine.progressed = true;
}

void arrive_at_barrier(Machine& machine, Warp& warp, bool waits) {
  Thread& first = first_lane(warp, warp.live);
  const auto operands_of = [](const Thread& thread) {
    return std::pair(static_cast<uint32_t>(thread.in[0]),
                     thread.operation->inputs > 1 ? static_cast<uint32_t>(thread.in[1]) : 0U);
  };
  const auto [number, count] = operands_of(first);
  for_each_lane(warp, warp.live, [&](const Thread& thread) {
    if (operands_of(thread) != operands_of(first)) machine.fault(thread, "names another barrier than its warp does");
  });
  if (number >= warp.block->barriers.size() || count % kLanes != 0 || (count == 0 && first.operation->inputs > 1)) {
    machine.fault(first, fmt::format("uses barrier {} for {} threads", number, count),
                  "a block has barriers 0 to 15, and they count whole warps");
  }
  NamedBarrier& barrier = warp.block->barriers[number];
  if (barrier.arrived_warps > 0 && barrier.expected_threads != count) {
    const auto spell = [](uint32_t threads) { return threads == 0 ? "all" : std::to_string(threads); };
    machine.fault(first, fmt::format("uses barrier {} for {} threads, while others use it for {}", number, spell(count),
                                     spell(barrier.expected_threads)));
  }
  barrier.expected_threads = count;
  ++barrier.arrived_warps;
  release_warp(machine, warp, barrier.meeting);
  if (waits) {
    barrier.waiting.push_back(&warp);
    for (Thread& thread : warp.threads) {
      thread.wait = (warp.live & thread.lane_bit) != 0 ? Wait::Barrier : Wait::None;
      thread.awaited = number;
    }
  } else {
    machine.resume(warp, warp.live);
  }
  open_if_complete(machine, *warp.block, barrier);
}

Operation decode_barrier(Instruction& instruction) {
  instruction.take("cta");
  if (instruction.opcode() == "barrier") instruction.take("aligned");
  const bool waits = instruction.require_any({"sync", "arrive"}) == 0;
  instruction.input(32);
  if (!waits || instruction.has_operand()) instruction.input(32);
  return {.collective = [=](Machine& machine, Warp& warp, uint32_t) { arrive_at_barrier(machine, warp, waits); }};
}

void pass_cluster_barrier(Machine& machine, Warp& warp) {
  for_each_lane(warp, warp.live,
                [&](Thread& thread) { machine.teacher.teach(thread.view, machine.cluster_barrier.completed); });
  machine.resume(warp, warp.live);
}

void open_cluster_barrier_if_complete(Machine& machine) {
  ClusterBarrier& barrier = machine.cluster_barrier;
  std::vector<Warp*> live;
  for (const Block& block : machine.blocks) {
    for (Warp& warp : block.warps) {
      if (warp.live == 0) continue;
      if (warp.cluster_arrivals == barrier.phase) return;
      live.push_back(&warp);
    }
  }
  if (live.empty()) return;
  ++barrier.phase;
  barrier.completed = barrier.meeting.snapshot();
  machine.progressed = true;
  for (Warp* warp : live) {
    if (first_lane(*warp, warp->live).wait == Wait::Cluster) pass_cluster_barrier(machine, *warp);
  }
}

/// A relaxed arrival publishes only what came before a `fence.mbarrier_init`.
Operation decode_cluster_arrive(Instruction& instruction) {
  instruction.needs(90);
  instruction.take("aligned");
  const bool is_relaxed = instruction.take_any({"release", "relaxed"}) == 1;
  return {.collective = [=](Machine& machine, Warp& warp, uint32_t lanes) {
    if (warp.cluster_arrivals++ != warp.cluster_waits) {
      machine.fault(first_lane(warp, lanes), "arrives twice at the cluster's barrier with no wait between");
    }
    Meeting& meeting = machine.cluster_barrier.meeting;
    for (const Thread& thread : warp.threads) meeting.add(thread.view.actor, thread.init_fence);
    if (!is_relaxed) release_warp(machine, warp, meeting);
    machine.resume(warp, lanes);
    open_cluster_barrier_if_complete(machine);
  }};
}

Operation decode_cluster_wait(Instruction& instruction) {
  instruction.needs(90);
  instruction.take("aligned");
  instruction.take("acquire");
  return {.collective = [](Machine& machine, Warp& warp, uint32_t lanes) {
    if (++warp.cluster_waits != warp.cluster_arrivals) {
      machine.fault(first_lane(warp, lanes), "waits at the cluster's barrier without having arrived");
    }
    for_each_lane(warp, lanes, [](Thread& thread) { thread.wait = Wait::Cluster; });
    if (machine.cluster_barrier.phase == warp.cluster_waits) pass_cluster_barrier(machine, warp);
  }};
}

void show_mbarriers_to_tma(Machine& machine, const Thread& thread) {
  for (Mbarrier& barrier : machine.mbarriers) {
    if (barrier.initialization.actor == thread.view.actor) barrier.is_fenced = true;
  }
}

Operation decode_proxy_fence(Instruction& instruction) {
  instruction.needs(90);
  instruction.take_any({"shared::cta", "shared::cluster"});
  return {.execute = [](Machine& machine, Thread& thread) {
    machine.advance(thread.view.epoch);
    thread.proxy_fences.push_back(thread.view.epoch);
    show_mbarriers_to_tma(machine, thread);
  }};
}

Operation decode_init_fence(Instruction& instruction) {
  instruction.needs(90);
  instruction.require({"release", "cluster"});
  return {.execute = [](Machine& machine, Thread& thread) {
    thread.init_fence = thread.view.epoch;
    machine.advance(thread.view.epoch);
    show_mbarriers_to_tma(machine, thread);
  }};
}

}  // namespace

void excuse_from_barriers(Machine& machine, Block& block) {
  for (NamedBarrier& barrier : block.barriers) open_if_complete(machine, block, barrier);
  open_cluster_barrier_if_complete(machine);
}

std::vector<Decoder> barrier_decoders() {
  return {{"barrier.cluster.arrive", decode_cluster_arrive},
          {"barrier.cluster.wait", decode_cluster_wait},
          {"barrier", decode_barrier},
          {"bar", decode_barrier},
          {"fence.proxy.async", decode_proxy_fence},
          {"fence.mbarrier_init", decode_init_fence}};
}

}  // namespace tw::sim
