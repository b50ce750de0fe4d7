#include "sim/fibers.h"

#include <sys/mman.h>

#include <bit>
#include <utility>

#include "support/diagnostic.h"

// Both save the registers that a call preserves, and the stack pointer in `*save`. The floating-point mode is the same
// for every task, and `swapcontext` would make a system call for the signal mask.
extern "C" {
void tw_sim_resume(void** save, void* saved);
void tw_sim_start(void** save, void* stack_end, void (*entry)(void*), void* argument);

// Present only in a process that runs under AddressSanitizer, which must be told when the stack changes.
// NOLINTBEGIN(readability-identifier-naming)
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_start_switch_fiber(void**, const void*, size_t);
[[gnu::weak, gnu::visibility("default")]] void __sanitizer_finish_switch_fiber(void*, const void**, size_t*);
[[gnu::weak, gnu::visibility("default")]] void __asan_unpoison_memory_region(const volatile void*, size_t);
// NOLINTEND(readability-identifier-naming)
}

#if defined(__x86_64__)
asm(R"(
  .pushsection .text
  .macro tw_sim_enter name
    .globl \name; .hidden \name; .type \name, @function; .p2align 4
    \name: .cfi_startproc; .cfi_undefined rip
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi); mov %rsi, %rsp
  .endm
  tw_sim_enter tw_sim_resume
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret; .cfi_endproc
  tw_sim_enter tw_sim_start
    xor %ebp, %ebp; mov %rcx, %rdi; call *%rdx
    ud2; .cfi_endproc
  .popsection
)");
#else
asm(R"(
  .pushsection .text
  .macro tw_sim_registers op
    \op x19, x20, [sp]; \op x21, x22, [sp, 16]; \op x23, x24, [sp, 32]; \op x25, x26, [sp, 48]
    \op x27, x28, [sp, 64]; \op x29, x30, [sp, 80]
    \op d8, d9, [sp, 96]; \op d10, d11, [sp, 112]; \op d12, d13, [sp, 128]; \op d14, d15, [sp, 144]
  .endm
  .macro tw_sim_enter name
    .globl \name; .hidden \name; .type \name, %function; .p2align 4
    \name: .cfi_startproc; .cfi_undefined x30
    sub sp, sp, 160
    tw_sim_registers stp
    mov x9, sp; str x9, [x0]; mov sp, x1
  .endm
  tw_sim_enter tw_sim_resume
    tw_sim_registers ldp
    add sp, sp, 160
    ret; .cfi_endproc
  tw_sim_enter tw_sim_start
    mov x29, xzr; mov x0, x3; blr x2
    brk 0; .cfi_endproc
  .popsection
)");
#endif

namespace tw::sim {
namespace {

constexpr size_t kGuardBytes = size_t{64} * 1024;

/// Stacks outlive a launch, since mapping and touching a thousand of them takes longer than most kernels do.
class StackPool {
 public:
  explicit StackPool(size_t bytes) : bytes_(bytes) {}
  ~StackPool() {
    for (std::byte* stack : free_) munmap(stack - kGuardBytes, kGuardBytes + bytes_);
  }
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;
  StackPool(StackPool&&) = delete;
  StackPool& operator=(StackPool&&) = delete;

  /// Null when there is no memory.
  std::byte* take() {
    if (free_.empty()) return map();
    std::byte* stack = free_.back();
    free_.pop_back();
    return stack;
  }
  void give(std::byte* stack) { free_.push_back(stack); }

 private:
  [[nodiscard]] std::byte* map() const {
    void* mapped = mmap(nullptr, kGuardBytes + bytes_, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapped == MAP_FAILED) return nullptr;
    mprotect(mapped, kGuardBytes, PROT_NONE);
    return static_cast<std::byte*>(mapped) + kGuardBytes;
  }

  size_t bytes_;
  std::vector<std::byte*> free_;
};

StackPool& stacks_of_this_thread(size_t bytes) {
  thread_local StackPool pool(bytes);
  return pool;
}

}  // namespace

FiberScheduler::FiberScheduler(int groups, uint64_t seed, std::function<void(int)> body)
    : body_(std::move(body)), random_(seed), tasks_(static_cast<size_t>(groups) * kGroupTasks), ready_(groups) {
  queue_.reserve(groups);
}

FiberScheduler::~FiberScheduler() {
  for (const Context& task : tasks_) {
    if (!task.stack) continue;
    if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(task.stack, kStackBytes);
    stacks_of_this_thread(kStackBytes).give(task.stack);
  }
}

void FiberScheduler::wake(int group, uint32_t members) {
  if (ready_[group] == 0 && members != 0 && group != group_) queue_.push_back(group);
  ready_[group] |= members;
}

int FiberScheduler::take_ready() {
  if (group_ == kNoTask || ready_[group_] == 0) {
    group_ = kNoTask;
    if (queue_.empty()) return kNoTask;
    std::swap(queue_[random_.below(queue_.size())], queue_.back());
    group_ = queue_.back();
    queue_.pop_back();
    descending_ = random_.below(2) == 0;
  }
  uint32_t& ready = ready_[group_];
  const int member = descending_ ? kGroupTasks - 1 - std::countl_zero(ready) : std::countr_zero(ready);
  ready &= ~(1U << member);
  return group_ * kGroupTasks + member;
}

void FiberScheduler::run() {
  if (const int task = take_ready(); task != kNoTask) switch_to(task, &caller_);
  if (failure_) std::rethrow_exception(failure_);
}

void FiberScheduler::suspend() {
  if (const int task = take_ready(); task != current_) switch_to(task, &tasks_[current_]);
}

void FiberScheduler::abandon() {
  switch_to(kNoTask, nullptr);
  __builtin_unreachable();
}

std::byte* FiberScheduler::take_stack() {
  std::byte* stack = stacks_of_this_thread(kStackBytes).take();
  if (!stack) {
    failure_ = std::make_exception_ptr(
        Error({.code = Code::Resources, .message = "there is no memory for the stacks of the simulated threads"}));
  }
  return stack;
}

/// A null `from` is never resumed.
void FiberScheduler::switch_to(int task, Context* from) {
  const bool starts = task != kNoTask && tasks_[task].stack == nullptr;
  if (starts) tasks_[task].stack = take_stack();
  if (starts && !tasks_[task].stack) {
    if (from != &caller_) switch_to(kNoTask, from);
    return;
  }
  const Context& to = task == kNoTask ? caller_ : tasks_[task];
  current_ = task;
  stack_end_ = reinterpret_cast<uintptr_t>(to.stack) + to.stack_bytes;
  from_caller_ = from == &caller_;
  void** save = from ? &from->saved : &discarded_;
  void* const saved = to.saved;
  // Stacks that all ended at the same offset in a page would share a few sets of the cache.
  std::byte* const end = starts ? to.stack + kStackBytes - static_cast<size_t>(task % 8) * 448 : nullptr;
  if (__sanitizer_start_switch_fiber) {
    __sanitizer_start_switch_fiber(from ? &from->fake_stack : nullptr, to.stack, to.stack_bytes);
  }
  if (starts) {
    tw_sim_start(save, end, enter, this);
  } else {
    tw_sim_resume(save, saved);
  }
  if (from) arrive(from->fake_stack);
}

void FiberScheduler::arrive(void* fake_stack) {
  if (!__sanitizer_finish_switch_fiber) return;
  const void* stack = nullptr;
  size_t bytes = 0;
  __sanitizer_finish_switch_fiber(fake_stack, &stack, &bytes);
  if (!from_caller_) return;
  caller_.stack = static_cast<std::byte*>(const_cast<void*>(stack));
  caller_.stack_bytes = bytes;
}

void FiberScheduler::enter(void* scheduler) {
  auto& self = *static_cast<FiberScheduler*>(scheduler);
  self.arrive(nullptr);
  self.run_tasks();
}

/// Tasks that never suspend run one after the other on the same stack, with no switch between them.
void FiberScheduler::run_tasks() {
  for (;;) {
    body_(current_);
    std::byte* const stack = std::exchange(tasks_[current_].stack, nullptr);
    const int task = take_ready();
    if (task == kNoTask || tasks_[task].stack) {
      stacks_of_this_thread(kStackBytes).give(stack);
      switch_to(task, nullptr);
      __builtin_unreachable();
    }
    tasks_[task].stack = stack;
    current_ = task;
  }
}

}  // namespace tw::sim
