#include "runtime/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <new>
#include <optional>

#include "runtime/float_mode.h"
#include "runtime/sleeper.h"
#include "runtime/turn_shares.h"
#include "target/process_limits.h"
#include "target/target.h"

// Exported libraries hold this file too, so it calls nothing but the C library.
namespace tw {
namespace {

using std::chrono::microseconds;

// Long enough to bridge the Python between two calls, short enough not to starve another library's pool.
constexpr microseconds kWorkerSpin{150};
// The caller waits only for workers in their last turn, and a wake-up would add to the call's time.
constexpr microseconds kCallerSpin{1000};
constexpr size_t kWorkerStackBytes = size_t{1} << 20U;
// A wake-up takes microseconds, so each thread wakes only this many others.
constexpr int kWakeFanOut = 4;

struct Loop;

/// A caller hires a worker, offers it a loop, and withdraws the offer if it has not been taken when the turns run out.
enum class Offer : uint8_t { None, Open, Taken };

struct Worker {
  alignas(kCacheLineBytes) std::atomic<bool> hired = true;
  alignas(kCacheLineBytes) std::atomic<Offer> offer = Offer::None;
  Loop* loop = nullptr;  // an offer of none ends the thread
  int slot = 0;
  pthread_t thread{};
  Share share;
  alignas(kCacheLineBytes) Sleeper rest;
  // The caller sleeps here, not in its Loop, which is gone once the offer is back to None.
  alignas(kCacheLineBytes) Sleeper caller_rest;
};

struct Loop {
  alignas(kCacheLineBytes) Share caller_share;
  alignas(kCacheLineBytes) SharedTurns turns;
  int slots;
  int caller_core;
  bool crowded;                              // it has more threads than there are cores
  std::array<Worker*, kMaxThreads> workers;  // by slot; the caller's, 0, is unused

  [[nodiscard]] auto shares() {
    return [this](int slot) -> Share& { return slot == 0 ? caller_share : workers[slot]->share; };
  }
};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

std::chrono::nanoseconds read_clock() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

/// Whether `ready()` came true within `patience`. A polite spinner gives its core to any thread that waits for it.
template <typename Ready>
bool spin_until(const Ready& ready, microseconds patience, bool polite) {
  std::optional<std::chrono::nanoseconds> deadline;
  while (true) {
    for (int round = 0; round < 128; ++round) {
      if (ready()) return true;
      relax();
    }
    const auto now = read_clock();
    if (!deadline) deadline = now + patience;
    if (now > *deadline) return false;
    if (polite) sched_yield();
  }
}

void work_on(Loop& loop, int slot) {
  const int first_child = slot * kWakeFanOut + 1;
  for (int child = first_child; child < std::min(first_child + kWakeFanOut, loop.slots); ++child) {
    loop.workers[child]->rest.wake(!loop.crowded);
  }
  loop.turns.work(slot, loop.shares());
}

void* serve(void* argument) {
  auto& worker = *static_cast<Worker*>(argument);
  const DefaultFloatMode float_mode;
  const auto offered = [&] { return worker.offer.load() == Offer::Open; };
  bool crowded = false;
  while (true) {
    if (!spin_until(offered, kWorkerSpin, crowded)) worker.rest.sleep_unless(offered);
    Offer expected = Offer::Open;
    if (!worker.offer.compare_exchange_strong(expected, Offer::Taken)) continue;
    if (worker.loop == nullptr) return nullptr;
    Loop& loop = *worker.loop;
    crowded = loop.crowded;
    if (!crowded && sched_getcpu() == loop.caller_core) leave_core(loop.caller_core);
    work_on(loop, worker.slot);
    worker.offer.store(Offer::None);
    worker.caller_rest.wake(false);
  }
}

bool start_thread(Worker& worker) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kWorkerStackBytes);
  // The application's threads receive its signals, but for those that a fault raises.
  sigset_t blocked;
  sigset_t callers;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_BLOCK, &blocked, &callers);
  const bool started = pthread_create(&worker.thread, &attributes, serve, &worker) == 0;
  pthread_sigmask(SIG_SETMASK, &callers, nullptr);
  pthread_attr_destroy(&attributes);
  if (started) pthread_setname_np(worker.thread, "tilewright");
  return started;
}

// Nothing here has a destructor, so the exit of a process need not stop the workers.
constinit std::array<Worker*, kMaxThreads> all_workers{};
constinit std::atomic<int> worker_count = 0;
constinit pthread_mutex_t growth_mutex = PTHREAD_MUTEX_INITIALIZER;

// A child of `fork` has none of the threads, and starts its own.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] {
  worker_count = 0;
  pthread_mutex_init(&growth_mutex, nullptr);
});

Worker* start_worker() {
  void* memory = std::aligned_alloc(alignof(Worker), sizeof(Worker));
  if (memory == nullptr) return nullptr;
  auto* worker = new (memory) Worker;
  if (start_thread(*worker)) return worker;
  std::free(memory);
  return nullptr;
}

/// A new worker, already hired. Null when the pool has `limit` of them or the system gives no more threads.
Worker* add_worker(int limit) {
  if (worker_count.load() >= limit) return nullptr;
  pthread_mutex_lock(&growth_mutex);
  const int count = worker_count.load();
  Worker* worker = count < limit ? start_worker() : nullptr;
  if (worker != nullptr) {
    all_workers[count] = worker;
    worker_count.store(count + 1);
  }
  pthread_mutex_unlock(&growth_mutex);
  return worker;
}

/// Workers that other callers hold are passed over, not awaited: their cores are busy anyway.
void hire_workers(Loop& loop, int slots, Parallelism parallelism) {
  loop.slots = 1;
  const int count = worker_count.load();
  for (int index = 0; index < count && loop.slots < slots; ++index) {
    Worker* worker = all_workers[index];
    if (!worker->hired.exchange(true, std::memory_order_acquire)) loop.workers[loop.slots++] = worker;
  }
  while (loop.slots < slots) {
    Worker* worker = add_worker(std::min(std::max(parallelism.threads, parallelism.cores), kMaxThreads) - 1);
    if (worker == nullptr) break;
    loop.workers[loop.slots++] = worker;
  }
}

void offer_shares(Loop& loop) {
  loop.turns.deal(loop.shares());
  for (int slot = 1; slot < loop.slots; ++slot) {
    Worker& worker = *loop.workers[slot];
    worker.loop = &loop;
    worker.slot = slot;
  }
  // Last to first, so that a worker finds those that it must wake already offered.
  for (int slot = loop.slots - 1; slot > 0; --slot) loop.workers[slot]->offer.store(Offer::Open);
}

void dismiss_workers(Loop& loop) {
  for (int slot = 1; slot < loop.slots; ++slot) {
    Worker& worker = *loop.workers[slot];
    Offer expected = Offer::Open;
    if (worker.offer.compare_exchange_strong(expected, Offer::None)) continue;
    const auto finished = [&] { return worker.offer.load() == Offer::None; };
    if (spin_until(finished, kCallerSpin, loop.crowded)) continue;
    while (!finished()) worker.caller_rest.sleep_unless(finished);
  }
  // Only now, because until the last worker has finished it may look into any of the shares.
  for (int slot = 1; slot < loop.slots; ++slot) loop.workers[slot]->hired.store(false, std::memory_order_release);
}

}  // namespace

void run_in_parallel(int64_t turns, Parallelism parallelism, TurnRange body, void* context) noexcept {
  if (turns <= 0) return;
  if (turns == 1 || parallelism.threads == 1) {
    body(context, 0, turns, 0);
    return;
  }
  Loop loop;
  hire_workers(loop, static_cast<int>(std::min<int64_t>(parallelism.threads, turns)), parallelism);
  loop.turns = {turns, loop.slots, body, context};
  loop.caller_core = sched_getcpu();
  loop.crowded = loop.slots > parallelism.cores;
  offer_shares(loop);
  work_on(loop, 0);
  dismiss_workers(loop);
}

void stop_workers() noexcept {
  pthread_mutex_lock(&growth_mutex);
  for (int index = worker_count.exchange(0); index-- > 0;) {
    Worker* worker = all_workers[index];
    worker->loop = nullptr;
    worker->offer.store(Offer::Open);
    worker->rest.wake(false);
    pthread_join(worker->thread, nullptr);
    std::free(worker);
  }
  pthread_mutex_unlock(&growth_mutex);
}

}  // namespace tw
