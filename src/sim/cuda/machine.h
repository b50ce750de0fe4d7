#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "sim/cuda/operation.h"
#include "sim/cuda/simulator.h"
#include "sim/cuda/state.h"
#include "sim/cuda/translate.h"
#include "sim/fibers.h"
#include "sim/host_module.h"

namespace tw::sim {

/// All that a launch needs of its module.
struct LoadedKernel {
  const GpuDescription* gpu = nullptr;
  const std::string* source = nullptr;  // as it was given
  const Translation* translation = nullptr;
  const HostModule* module = nullptr;
  const KernelInfo* info = nullptr;
};

/// One launch. Its clusters run one after the other, and the threads of a cluster take turns.
class Machine {
 public:
  Machine(const LoadedKernel& kernel, const SimulatedLaunch& launch);
  void run();

  /// What the compiled code calls.
  static std::vector<Import> imports();
  static void access(uintptr_t address, size_t bytes, bool writes, const void* caller);
  static void misbehave(const char* what, uintptr_t address, const void* caller);

  // Scheduling.

  /// Suspends the thread until those of `lanes` that are alive are at its instruction, and its `collective` has run.
  void meet(Thread& thread, uint32_t lanes);
  void suspend() { scheduler_.suspend(); }
  void resume(Warp& warp, uint32_t lanes);
  /// Faults unless `lanes` are all 32.
  void require_whole_warp(const Warp& warp, uint32_t lanes) const;

  // Time.

  [[nodiscard]] Epoch fresh_epoch();
  void advance(Epoch& epoch);
  /// Adds what the thread has done to a meeting.
  void release(Thread& thread, Meeting& meeting) {
    meeting.add(thread.view);
    advance(thread.view.epoch);
  }
  /// Orders the memory accesses of these lanes, and lets them know `also`.
  void synchronize(Warp& warp, uint32_t lanes, Actor also = 0, Epoch also_epoch = 0);
  /// An actor for asynchronous operations, which lasts as long as the cluster.
  Actor new_actor();
  [[nodiscard]] Actor warpgroup_actor(const Warp& warp) const { return first_warp_actor_ + warp.id; }

  // Memory. `locate` faults outside the memories, and `check` on a race.

  Location locate(Thread& thread, Space space, uint64_t address, size_t bytes, size_t alignment, AccessKind kind);
  void check(Thread& thread, const Location& location, AccessKind kind);
  void check(Thread& thread, const Location& location, const Access& access);
  [[nodiscard, gnu::always_inline]] static Access access_by(const Thread& thread, AccessKind kind,
                                                            Engine engine = Engine::Thread) {
    return {thread.view.epoch, thread.place, static_cast<uint16_t>(thread.view.actor), kind,
            static_cast<uint8_t>(engine)};
  }
  /// The use of the register at this address on the stack of `thread`, which is `depth` bytes from the stack's end.
  static RegisterUse& register_at(Thread& thread, uintptr_t depth);
  [[nodiscard]] const FiberScheduler& scheduler() const { return scheduler_; }

  // Faults.

  /// `what` continues a sentence that starts with the thread.
  [[noreturn]] void fault(const Thread& thread, std::string_view what, std::string_view hint = {},
                          const std::vector<Witness>& others = {}) const;
  [[nodiscard]] static std::string describe(const Location& location, const Thread& from);

  [[nodiscard]] const LoadedKernel& kernel() const { return kernel_; }
  [[nodiscard]] const SimulatedLaunch& launch() const { return launch_; }

  std::vector<Block> blocks;
  std::deque<Mbarrier> mbarriers;
  std::vector<TensorLoad> tensor_loads;  // in flight
  ClusterBarrier cluster_barrier;
  Teacher teacher;
  Random random;
  /// Something happened that a thread which polls an mbarrier may have been waiting to do.
  bool progressed = false;

 private:
  static uint64_t special(Special which);
  static uint64_t compute(size_t site, uint64_t a, uint64_t b, uint64_t c, uint64_t d);
  static uint64_t execute(size_t site, uint64_t a, uint64_t b, uint64_t c, uint64_t d);
  static uint64_t execute_many(size_t site, ...);
  uint64_t run_operation(Thread& thread, size_t site, const void* caller);
  static uint64_t result(size_t position);
  template <typename Action>
  void guarded(const Action& action);
  Thread& running() { return *by_task_[scheduler_.current()]; }

  void build_cluster();
  void map_regions();
  void copy_parameters();
  void start_cluster(int64_t cluster);
  void run_cluster();
  void run_thread(Thread& thread);
  void finish_thread(Thread& thread);
  void finish_block(Block& block);
  void try_meeting(Thread& thread);

  [[gnu::always_inline]] Memory* find_recent(uintptr_t address, size_t bytes) {
    for (Memory* memory : recent_) {
      if (memory && memory->contains(address, bytes)) return memory;
    }
    return nullptr;
  }
  [[gnu::noinline]] void check_plain_access(Thread& thread, uintptr_t address, size_t bytes, AccessKind kind);
  Location locate_shared(Thread& thread, Space space, uint32_t address, size_t bytes, AccessKind kind);
  Location locate_global(Thread& thread, uintptr_t address, size_t bytes, AccessKind kind);
  void check_proxy(Thread& thread, const Location& location, const Access& access);
  void touch_registers(Thread& thread, uintptr_t address, size_t bytes);
  [[noreturn]] void report_stray(const Thread& thread, uintptr_t address, size_t bytes, AccessKind kind) const;
  [[noreturn]] void report_race(const Thread& thread, const Location& location, const Access& access,
                                const Access& earlier) const;
  [[noreturn]] void report_deadlock() const;
  [[nodiscard]] std::string describe(const Access& access) const;
  [[nodiscard]] std::string describe_wait(const Thread& thread) const;
  [[nodiscard]] int64_t cluster_of_round(int64_t round) const;

  LoadedKernel kernel_;
  const SimulatedLaunch& launch_;
  const Operation* operations_;
  bool has_wgmma_;
  int block_warps_;
  Actor first_warp_actor_;
  Actor next_actor_ = 0;
  FiberScheduler scheduler_;
  std::vector<Thread> threads_;
  std::vector<Thread*> by_task_;
  std::vector<Warp> warps_;
  std::vector<uint64_t> operands_;
  std::vector<std::byte> shared_storage_;
  std::vector<std::byte> parameter_storage_;
  std::vector<void*> parameters_;
  Memory parameter_memory_;
  std::vector<Memory> writable_;  // both sorted by address, with no overlap within either
  std::vector<Memory> read_only_;
  std::array<Memory*, 6> recent_{};  // the latest first
  Meeting warp_meeting_;
  Epoch latest_epoch_ = 0;
  std::vector<Epoch> round_starts_;  // of each cluster that has started
  int64_t first_cluster_ = 0;
  int64_t cluster_step_ = 1;
};

}  // namespace tw::sim
