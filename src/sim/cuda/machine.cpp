#include "sim/cuda/machine.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdarg>
#include <cstring>

#include <utility>

#include "sim/cuda/instructions.h"
#include "support/diagnostic.h"
#include "support/integer.h"
#include "support/interruption.h"

namespace tw::sim {
namespace {

thread_local Machine* current_machine = nullptr;

constexpr size_t kSharedAlignment = 1024;

}  // namespace

Machine::Machine(const LoadedKernel& kernel, const SimulatedLaunch& launch)
    : blocks(launch.cluster),
      random(launch.seed),
      kernel_(kernel),
      launch_(launch),
      operations_(kernel.translation->operations.data()),
      has_wgmma_(kernel.translation->has_wgmma),
      block_warps_(static_cast<int>(ceil_div(launch.threads, kLanes))),
      first_warp_actor_(launch.cluster * block_warps_ * kLanes),
      scheduler_(launch.cluster * block_warps_, launch.seed, [this](int task) { run_thread(*by_task_[task]); }) {
  build_cluster();
  map_regions();
  copy_parameters();
}

void Machine::build_cluster() {
  const size_t block_threads = launch_.threads;
  const size_t operand_count = kernel_.translation->most_inputs;
  const auto shared_pitch = static_cast<size_t>(round_up(launch_.shared_bytes, kSharedAlignment));
  threads_.resize(blocks.size() * block_threads);
  warps_.resize(blocks.size() * block_warps_);
  by_task_.resize(warps_.size() * kLanes);
  operands_.resize(threads_.size() * operand_count);
  shared_storage_.resize(blocks.size() * shared_pitch + kSharedAlignment);
  std::byte* shared = shared_storage_.data() + -reinterpret_cast<uintptr_t>(shared_storage_.data()) % kSharedAlignment;
  for (size_t rank = 0; rank < blocks.size(); ++rank) {
    Block& block = blocks[rank];
    block.rank = static_cast<int>(rank);
    block.threads = std::span(threads_).subspan(rank * block_threads, block_threads);
    block.warps = std::span(warps_).subspan(rank * block_warps_, block_warps_);
    const auto bytes = static_cast<size_t>(launch_.shared_bytes);
    block.shared = {"shared memory", shared + rank * shared_pitch, bytes, Shadow(bytes, Shadow::History::Forgotten),
                    &block};
    for (size_t index = 0; index < block_threads; ++index) {
      Warp& warp = block.warps[index / kLanes];
      warp.id = static_cast<int>(&warp - warps_.data());
      warp.block = &block;
      warp.threads = block.threads.subspan(index - index % kLanes, index % kLanes + 1);
      Thread& thread = block.threads[index];
      thread.view.actor = warp.id * kLanes + index % kLanes;
      thread.block = &block;
      thread.warp = &warp;
      thread.index = static_cast<int>(index);
      thread.lane_bit = 1U << (index % kLanes);
      thread.in = operands_.data() + (rank * block_threads + index) * operand_count;
      by_task_[thread.view.actor] = &thread;
    }
  }
}

int64_t Machine::cluster_of_round(int64_t round) const {
  return (first_cluster_ + round * cluster_step_) % (launch_.blocks / launch_.cluster);
}

void Machine::run() {
  const int64_t clusters = launch_.blocks / launch_.cluster;
  first_cluster_ = static_cast<int64_t>(random.below(clusters));
  // Neighbours stay together, so that the shadow can soon drop the pages that they have filled.
  cluster_step_ = random.below(2) == 0 ? 1 : clusters - 1;
  current_machine = this;
  for (int64_t round = 0; round < clusters; ++round) {
    look_for_interruption();
    start_cluster(cluster_of_round(round));
    run_cluster();
  }
}

void Machine::start_cluster(int64_t cluster) {
  const Epoch start = fresh_epoch();
  round_starts_.push_back(start);
  for (Memory& memory : writable_) memory.shadow->start_round(start);
  mbarriers.clear();
  next_actor_ = first_warp_actor_ + static_cast<Actor>(warps_.size());
  cluster_barrier = {};
  for (Block& block : blocks) {
    block.index = cluster * launch_.cluster + block.rank;
    block.live_warps = block_warps_;
    block.free_registers = 0;
    block.visitors.clear();
    block.shared.shadow->start_round(start);
    std::memset(block.shared.begin, static_cast<uint8_t>(kPoison), block.shared.bytes);
    for (NamedBarrier& barrier : block.barriers) {
      if (barrier.arrived_warps > 0) barrier = {};
    }
  }
  for (Warp& warp : warps_) {
    warp = {.id = warp.id, .block = warp.block, .threads = warp.threads};
    warp.live = kAllLanes >> (kLanes - warp.threads.size());
    warp.wgmma_groups.start(start);
    scheduler_.wake(warp.id, warp.live);
  }
  for (Thread& thread : threads_) {
    thread.view.epoch = start;
    thread.view.known = nullptr;
    thread.copy_groups.start(start);
    thread.store_groups.start(start);
    thread.store_reader = 0;
    thread.proxy_fences.clear();
    thread.init_fence = 0;
    thread.wgmma_fences = 0;
    thread.registers.clear();
    thread.accumulators.clear();
  }
}

/// A TMA load lands only when no thread can do anything else, which is as late as it may.
void Machine::run_cluster() {
  for (;;) {
    scheduler_.run();
    if (std::ranges::all_of(blocks, [](const Block& block) { return block.live_warps == 0; })) return;
    if (!tensor_loads.empty()) {
      land_tensor_load(*this, random.below(tensor_loads.size()));
    } else if (!std::exchange(progressed, false) || !time_out_mbarrier_waits(*this)) {
      report_deadlock();
    }
  }
}

/// The compiled code has no tables to unwind by, so an exception leaves through the scheduler.
template <typename Action>
[[gnu::always_inline]] inline void Machine::guarded(const Action& action) {
  try {
    action();
    return;
  } catch (...) {
    scheduler_.set_failure(std::current_exception());
  }
  scheduler_.abandon();
}

void Machine::run_thread(Thread& thread) {
  kernel_.info->run(parameters_.data());
  guarded([&] { finish_thread(thread); });
}

void Machine::finish_thread(Thread& thread) {
  if (!thread.copies.empty()) land_async_copies(*this, thread, thread.copy_groups.open);
  Warp& warp = *thread.warp;
  warp.live &= ~thread.lane_bit;
  progressed = true;
  for_each_lane(warp, warp.meeting, [&](Thread& other) {
    if ((warp.meeting & other.lane_bit) != 0) try_meeting(other);
  });
  if (warp.live != 0) return;
  --warp.block->live_warps;
  excuse_from_barriers(*this, *warp.block);
  if (warp.block->live_warps == 0) finish_block(*warp.block);
}

/// Shared memory dies with its block, so whatever uses it must be known to be over.
void Machine::finish_block(Block& block) {
  for (const TensorLoad& load : tensor_loads) {
    if (load.copy.shared.memory != &block.shared) continue;
    load.issuer->place = load.copy.place;
    fault(*load.issuer, fmt::format("started a TMA load that is still in flight when block {} exits", block.index),
          "wait on its mbarrier");
  }
  for (Thread& thread : block.threads) {
    if (thread.stores.empty()) continue;
    thread.place = thread.stores.front().place;
    fault(thread, "started a TMA store that may still be reading shared memory when the block exits",
          "commit it, and wait with cp.async.bulk.wait_group.read");
  }
  for (const Access& visit : block.visitors) {
    const auto knows = [&](const Thread& thread) { return thread.view.follows(visit.actor, visit.epoch); };
    if (std::ranges::any_of(block.threads, knows)) continue;
    by_task_[visit.actor]->place = visit.place;
    fault(*by_task_[visit.actor], fmt::format("uses the shared memory of block {}, which may have exited", block.index),
          "let no block exit while its peers can reach it");
  }
}

void Machine::meet(Thread& thread, uint32_t lanes) {
  if ((lanes & thread.lane_bit) == 0) {
    fault(thread,
          fmt::format("executes {} with the mask {:#x}, which lacks its own lane", thread.operation->name, lanes));
  }
  thread.wait = Wait::Warp;
  thread.awaited = lanes;
  thread.warp->meeting |= thread.lane_bit;
  try_meeting(thread);
  suspend();
}

void Machine::try_meeting(Thread& thread) {
  Warp& warp = *thread.warp;
  const uint32_t lanes = thread.awaited & warp.live;
  if ((warp.meeting & lanes) != lanes) return;
  bool agree = true;
  for_each_lane(warp, lanes, [&](const Thread& other) {
    agree = agree && other.operation == thread.operation && other.awaited == thread.awaited;
  });
  if (!agree) return;
  warp.meeting &= ~lanes;
  thread.operation->collective(*this, warp, lanes);
}

void Machine::resume(Warp& warp, uint32_t lanes) {
  for_each_lane(warp, lanes, [](Thread& thread) { thread.wait = Wait::None; });
  scheduler_.wake(warp.id, lanes);
}

void Machine::require_whole_warp(const Warp& warp, uint32_t lanes) const {
  if (lanes == kAllLanes) return;
  const Thread& thread = first_lane(warp, lanes);
  fault(thread, fmt::format("executes {} with only the lanes {:#010x} of its warp", thread.operation->name, lanes),
        "all 32 lanes must take part");
}

Epoch Machine::fresh_epoch() {
  Epoch epoch = latest_epoch_;
  advance(epoch);
  return epoch;
}

void Machine::advance(Epoch& epoch) {
  if (++epoch == kInFlight) fail(Code::Limit, "the launch synchronises more often than the simulator can count");
  latest_epoch_ = std::max(latest_epoch_, epoch);
}

void Machine::synchronize(Warp& warp, uint32_t lanes, Actor also, Epoch also_epoch) {
  warp_meeting_.clear();
  for_each_lane(warp, lanes, [&](const Thread& thread) { warp_meeting_.add(thread.view); });
  warp_meeting_.add(also, also_epoch);
  const VectorClock known = warp_meeting_.snapshot();
  const Epoch epoch = fresh_epoch();
  for_each_lane(warp, lanes & warp.live, [&](Thread& thread) { thread.view = {thread.view.actor, epoch, known}; });
}

Actor Machine::new_actor() {
  if (next_actor_ == kUnknownActor)
    fail(Code::Limit, "a block initialises more mbarriers than the simulator can count");
  return next_actor_++;
}

std::vector<Import> Machine::imports() {
  std::vector<Import> list = Hooks<Machine>::imports();
  list.insert(list.end(), {{"tw_special", special},
                           {"tw_compute", compute},
                           {"tw_execute", execute},
                           {"tw_execute_many", execute_many},
                           {"tw_result", result}});
  return list;
}

uint64_t Machine::special(Special which) {
  Machine& self = *current_machine;
  const Thread& thread = self.running();
  switch (which) {
    case Special::ThreadIndex: return thread.index;
    case Special::BlockIndex: return thread.block->index;
    case Special::BlockThreads: return self.launch_.threads;
    case Special::GridBlocks: return self.launch_.blocks;
    case Special::Rank: return thread.block->rank;
    case Special::ClusterBlocks: return self.launch_.cluster;
    case Special::SharedMemory: return reinterpret_cast<uintptr_t>(thread.block->shared.begin);
  }
  return kPoison;
}

uint64_t Machine::compute(size_t site, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  return current_machine->operations_[site].compute({a, b, c, d});
}

uint64_t Machine::run_operation(Thread& thread, size_t site, const void* caller) {
  const Operation& operation = operations_[site];
  thread.operation = &operation;
  thread.place = kernel_.module->place_of(caller);
  guarded([&] { operation.execute ? operation.execute(*this, thread) : meet(thread, kAllLanes); });
  return thread.out[0];
}

uint64_t Machine::execute(size_t site, uint64_t a, uint64_t b, uint64_t c, uint64_t d) {
  Thread& thread = current_machine->running();
  thread.in[0] = a;
  thread.in[1] = b;
  thread.in[2] = c;
  thread.in[3] = d;
  return current_machine->run_operation(thread, site, __builtin_return_address(0));
}

uint64_t Machine::execute_many(size_t site, ...) {
  Machine& self = *current_machine;
  Thread& thread = self.running();
  va_list arguments;
  va_start(arguments, site);
  for (uint64_t& input : std::span(thread.in, self.operations_[site].inputs)) input = va_arg(arguments, uint64_t);
  va_end(arguments);
  return self.run_operation(thread, site, __builtin_return_address(0));
}

uint64_t Machine::result(size_t position) { return current_machine->running().out[position]; }

/// Most accesses are settled here, with no further call.
void Machine::access(uintptr_t address, size_t bytes, bool writes, const void* caller) {
  Machine& self = *current_machine;
  const AccessKind kind = writes ? AccessKind::Write : AccessKind::Read;
  if (self.scheduler_.is_on_stack(address) && !self.has_wgmma_) return;
  Thread& thread = self.running();
  Memory* memory = &thread.block->shared;
  if (!memory->contains(address, bytes)) memory = self.find_recent(address, bytes);
  if (memory && !memory->shadow && !writes) return;
  thread.place = self.kernel_.module->place_of(caller);
  if (memory && memory->shadow &&
      memory->shadow->try_record(address - memory->shadow_origin(), bytes, access_by(thread, kind), thread.view)) {
    return;
  }
  self.check_plain_access(thread, address, bytes, kind);
}

void Machine::check_plain_access(Thread& thread, uintptr_t address, size_t bytes, AccessKind kind) {
  guarded([&] {
    if (scheduler_.is_on_stack(address)) {
      touch_registers(thread, address, bytes);
    } else if (kind == AccessKind::Write || !kernel_.module->holds(address, bytes)) {
      check(thread, locate(thread, Space::Generic, address, bytes, 1, kind), kind);
    }
  });
}

void Machine::misbehave(const char* what, uintptr_t address, const void* caller) {
  Machine& self = *current_machine;
  Thread& thread = self.running();
  thread.place = self.kernel_.module->place_of(caller);
  self.guarded([&] {
    if (address == 0) self.fault(thread, what);
    if (self.scheduler_.is_on_stack(address)) self.fault(thread, fmt::format("{} to a local array", what));
    const Location location = self.locate(thread, Space::Generic, address, 1, 1, AccessKind::Read);
    self.fault(thread, fmt::format("{} at {}", what, describe(location, thread)));
  });
}

}  // namespace tw::sim
