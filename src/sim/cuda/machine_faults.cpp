#include <fmt/core.h>

#include <algorithm>

#include "sim/cuda/machine.h"
#include "support/diagnostic.h"

namespace tw::sim {
namespace {

constexpr size_t kMostWaits = 8;

std::string_view noun_of(const Access& access) {
  const bool writes = access.kind == AccessKind::Write;
  switch (static_cast<Engine>(access.engine)) {
    case Engine::AsyncCopy: return writes ? "a write by cp.async" : "a read by cp.async";
    case Engine::TensorLoad: return writes ? "a write by a TMA load" : "a read by a TMA load";
    case Engine::TensorStore: return writes ? "a write by a TMA store" : "a read by a TMA store";
    case Engine::Warpgroup: return "a read by wgmma";
    case Engine::Thread: break;
  }
  return writes ? "a write" : access.kind == AccessKind::Read ? "a read" : "an atomic access";
}

std::string_view cure_for(const Access& earlier) {
  switch (static_cast<Engine>(earlier.engine)) {
    case Engine::AsyncCopy: return "its thread must pass cp.async.wait_group, and then a barrier for other threads";
    case Engine::TensorLoad: return "wait on its mbarrier, for the phase that counts its bytes";
    case Engine::TensorStore: return "its thread must pass cp.async.bulk.wait_group, and then a barrier for others";
    case Engine::Warpgroup: return "release a buffer only after wgmma.wait_group has retired the products that read it";
    case Engine::Thread: break;
  }
  return "put a barrier between the two; even the lanes of one warp need __syncwarp";
}

}  // namespace

void Machine::fault(const Thread& thread, std::string_view what, std::string_view hint,
                    const std::vector<Witness>& others) const {
  std::vector<Witness> witnesses = others;
  witnesses.insert(witnesses.begin(), {"it", thread.place});
  throw Error({.code = Code::Crash,
               .message = fmt::format("in the simulated '{}', thread {} of block {} {}", launch_.function, thread.index,
                                      thread.block->index, what),
               .hint = std::string(hint),
               .notes = kernel_.module->quote(*kernel_.source, witnesses)});
}

std::string Machine::describe(const Location& location, const Thread& from) {
  const Block* block = location.memory->block;
  return fmt::format("byte {} of {}{}", location.offset, location.memory->name,
                     block && block != from.block ? fmt::format(" in block {}", block->index) : "");
}

std::string Machine::describe(const Access& access) const {
  if (access.actor == kUnknownActor) return "a write from another block";
  const auto round = std::ranges::upper_bound(round_starts_, access.epoch) - round_starts_.begin() - 1;
  const int64_t first_block = cluster_of_round(round) * launch_.cluster;
  const std::string_view flight = access.epoch == kInFlight ? ", still in flight" : "";
  const Thread* thread = access.actor < first_warp_actor_ ? by_task_[access.actor] : nullptr;
  if (thread) {
    return fmt::format("{} from thread {} of block {}{}", noun_of(access), thread->index,
                       first_block + thread->block->rank, flight);
  }
  if (const size_t warp = access.actor - first_warp_actor_; warp < warps_.size()) {
    return fmt::format("{} from warp {} of block {}", noun_of(access), warp % block_warps_,
                       first_block + static_cast<int64_t>(warp / block_warps_));
  }
  if (launch_.cluster == 1) return fmt::format("{} from block {}", noun_of(access), first_block);
  return fmt::format("{} from the cluster of block {}", noun_of(access), first_block);
}

void Machine::report_race(const Thread& thread, const Location& location, const Access& access,
                          const Access& earlier) const {
  const bool between_blocks = earlier.epoch < round_starts_.back();
  fault(thread,
        fmt::format("is in a race: {} of {} bytes at {} is not ordered after {}", noun_of(access), location.bytes,
                    describe(location, thread), describe(earlier)),
        between_blocks ? "blocks run in any order: use an atomic operation, or another launch" : cure_for(earlier),
        {{"the other", earlier.place}});
}

std::string Machine::describe_wait(const Thread& thread) const {
  switch (thread.wait) {
    case Wait::Warp: return fmt::format("for other lanes of the warp at {}", thread.operation->name);
    case Wait::Barrier: {
      const NamedBarrier& barrier = thread.block->barriers[thread.awaited];
      const int expected = barrier.expected_threads == 0 ? thread.block->live_warps
                                                         : static_cast<int>(barrier.expected_threads / kLanes);
      return fmt::format("at barrier {}, which {} of {} warps reached", thread.awaited, barrier.arrived_warps,
                         expected);
    }
    case Wait::Cluster: return "at the cluster's barrier";
    case Wait::Mbarrier: {
      const Mbarrier& barrier = mbarriers[thread.awaited];
      return fmt::format("on the mbarrier at {}, whose phase {} lacks {} of {} arrivals and {} bytes",
                         describe(barrier.location, thread), barrier.phase, barrier.pending_arrivals,
                         barrier.expected_arrivals, barrier.pending_bytes);
    }
    case Wait::Warpgroup: return fmt::format("for other warps of the warpgroup at {}", thread.operation->name);
    case Wait::Registers:
      return fmt::format("at setmaxnreg for {} registers, more than the block has released", thread.in[0]);
    case Wait::None: break;
  }
  return "";
}

void Machine::report_deadlock() const {
  std::vector<std::string> waits;
  std::vector<Witness> witnesses;
  for (auto first = threads_.begin(); first != threads_.end() && waits.size() < kMostWaits;) {
    const std::string wait = describe_wait(*first);
    const auto end = std::find_if(first, threads_.end(), [&](const Thread& thread) {
      return thread.block != first->block || thread.place != first->place || describe_wait(thread) != wait;
    });
    if (!wait.empty()) {
      const int last = (end - 1)->index;
      waits.push_back(
          last == first->index
              ? fmt::format("thread {} of block {} waits {}", last, first->block->index, wait)
              : fmt::format("threads {} to {} of block {} wait {}", first->index, last, first->block->index, wait));
      const bool seen = std::ranges::find(witnesses, first->place, &Witness::place) != witnesses.end();
      if (!seen) witnesses.push_back({"a wait", first->place});
    }
    first = end;
  }
  std::string message = fmt::format("in the simulated '{}', there is a deadlock", launch_.function);
  for (const std::string& wait : waits) message.append(&wait == waits.data() ? ": " : "; ").append(wait);
  throw Error(
      {.code = Code::Crash, .message = std::move(message), .notes = kernel_.module->quote(*kernel_.source, witnesses)});
}

}  // namespace tw::sim
