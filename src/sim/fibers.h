#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <vector>

namespace tw::sim {

/// Tasks are scheduled, and their reads remembered, in groups of this many: a warp, on a GPU.
constexpr int kGroupTasks = 32;
/// The largest frame that a task's own code may have.
constexpr size_t kMostFrameBytes = size_t{512} * 1024;

/// SplitMix64: a seed gives the same order on every host.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t below(uint64_t limit) {
    uint64_t value = state_ += 0x9E3779B97F4A7C15;
    value = (value ^ (value >> 30U)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27U)) * 0x94D049BB133111EB;
    return (value ^ (value >> 31U)) % limit;
  }

 private:
  uint64_t state_;
};

/// Runs tasks on this thread, each until it suspends itself or ends. A group runs for as long as it can, so that it
/// gets as far ahead of the others as its synchronisation allows; the next group is drawn at random.
///
/// A task that never ends is dropped without unwinding, so none may own anything while it is suspended.
class FiberScheduler {
 public:
  /// `body` runs a task to its end. It must not throw.
  FiberScheduler(int groups, uint64_t seed, std::function<void(int)> body);
  ~FiberScheduler();
  FiberScheduler(const FiberScheduler&) = delete;
  FiberScheduler& operator=(const FiberScheduler&) = delete;
  FiberScheduler(FiberScheduler&&) = delete;
  FiberScheduler& operator=(FiberScheduler&&) = delete;

  /// Makes tasks ready: suspended ones go on, and others start.
  void wake(int group, uint32_t members);

  /// Returns when no task is ready. Throws what a task gave to `set_failure`.
  void run();

  // For the running task.
  void suspend();
  void set_failure(std::exception_ptr failure) { failure_ = std::move(failure); }
  /// Ends `run`, dropping every task. Call it outside any `catch` block.
  [[noreturn]] void abandon();
  [[nodiscard]] int current() const { return current_; }
  [[nodiscard]] bool is_on_stack(uintptr_t address) const { return stack_depth(address) < kStackBytes; }
  /// How far below the end of the task's stack `address` lies.
  [[nodiscard]] uintptr_t stack_depth(uintptr_t address) const { return stack_end_ - 1 - address; }

 private:
  static constexpr size_t kStackBytes = kMostFrameBytes + size_t{256} * 1024;
  static constexpr int kNoTask = -1;

  struct Context {
    std::byte* stack = nullptr;  // its lowest byte; null for a task that has not started
    size_t stack_bytes = kStackBytes;
    void* saved = nullptr;       // the stack pointer, while it is suspended
    void* fake_stack = nullptr;  // AddressSanitizer's
  };

  static void enter(void* scheduler);
  [[noreturn]] void run_tasks();
  int take_ready();
  void switch_to(int task, Context* from);
  void arrive(void* fake_stack);
  std::byte* take_stack();

  std::function<void(int)> body_;
  Random random_;
  std::vector<Context> tasks_;
  Context caller_;
  void* discarded_ = nullptr;
  bool from_caller_ = false;
  std::vector<uint32_t> ready_;  // by group
  std::vector<int> queue_;       // the groups with ready tasks, but for `group_`
  int group_ = kNoTask;
  bool descending_ = false;
  int current_ = kNoTask;
  uintptr_t stack_end_ = 0;
  std::exception_ptr failure_;
};

}  // namespace tw::sim
