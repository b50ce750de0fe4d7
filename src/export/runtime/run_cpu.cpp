#include <alloca.h>
#include <sys/auxv.h>

#include <algorithm>
#include <bit>
#include <cinttypes>

#include "export/runtime/call.h"
#include "export/runtime/cpu_features.h"
#include "export/runtime/default_pool.h"
#include "program/open_call.h"
#include "runtime/cpu_abi.h"
#include "runtime/float_mode.h"
#include "runtime/thread_pool.h"
#include "runtime/turn_shares.h"
#include "support/integer.h"
#include "target/process_limits.h"

namespace tw::exported {
namespace {

// Neighbouring lines are fetched in pairs.
constexpr int64_t kAlignment = 2 * kScratchAlignment;

uint64_t present_features() {
  uint64_t features = 0;
  uint64_t bit = 1;
  const auto add = [&](bool is_present) {
    if (is_present) features |= bit;
    bit <<= 1U;
  };
#if defined(__x86_64__)
  // It has run already, unless the caller is a constructor.
  __builtin_cpu_init();
#define TILEWRIGHT_PROBE(name) add(__builtin_cpu_supports(name));
  TILEWRIGHT_X86_FEATURES(TILEWRIGHT_PROBE)  // NOLINT(readability-implicit-bool-conversion): GCC's returns int
#else
#define TILEWRIGHT_PROBE(name, word, mask) add((getauxval(word) & (mask)) != 0);
  TILEWRIGHT_AARCH64_FEATURES(TILEWRIGHT_PROBE)
#endif
  return features;
}

struct KernelCall : CpuCall {
  const Context* context;
  Parallelism parallelism;
  std::byte* thread_scratch;
  int64_t thread_stride;
  IndexFailure failure;
};

struct ParallelLoop {
  KernelCall* call;
  CpuTask task;
  const void* closure;
};

void run_turns(void* argument, int64_t begin, int64_t end, int slot) noexcept {
  const auto& loop = *static_cast<const ParallelLoop*>(argument);
  std::byte* scratch = loop.call->thread_scratch + slot * loop.call->thread_stride;
  for (; begin < end && loop.call->failed.load(std::memory_order_relaxed) == 0; ++begin)
    loop.task(loop.call, loop.closure, begin, scratch);
}

/// A task for the caller's threads. Each has scratch memory of its own and takes turns until none is left, so the
/// caller may run them in any order, or one after another.
void take_turns(void* loop, int64_t slot) { static_cast<GuestLoop*>(loop)->work(static_cast<int>(slot)); }

void share_turns(CpuCall* record, CpuTask task, const void* closure, int64_t turns) {
  auto& call = *static_cast<KernelCall*>(record);
  ParallelLoop loop{&call, task, closure};
  const int64_t slots = std::min<int64_t>(call.parallelism.threads, turns);
  if (call.context->parallel_for == nullptr || slots <= 1) {
    run_in_parallel(turns, call.parallelism, run_turns, &loop);
    return;
  }
  GuestLoop shared(turns, static_cast<int>(slots), run_turns, &loop);
  call.context->parallel_for(call.context->user, slots, take_turns, &shared);
}

void note_failure(CpuCall* record, int64_t site, int64_t value) {
  if (record->failed.exchange(1) == 0) static_cast<KernelCall*>(record)->failure = {site, value};
}

int64_t has_failed(CpuCall* record) { return record->failed; }

CpuEntry entry_of(const Kernel& kernel) { return std::bit_cast<CpuEntry>(tilewright_code + kernel.entry); }

int64_t aligned_size(int64_t bytes) { return saturating_mul(ceil_div(bytes, kAlignment), kAlignment); }

/// What the steps of a call need. Code with open sizes is asked, through `open`.
int measure_scratch(const Call& call, const Variant& variant, int64_t* open, ScratchSizes& scratch) {
  for (const Kernel& kernel : variant.kernels)
    scratch = {std::max(scratch.shared_bytes, kernel.shared_bytes),
               std::max(scratch.thread_bytes, kernel.thread_bytes)};
  if (call.function.open_sizes == 0) return 0;
  for (int64_t at = 0; at < call.function.open_sizes; ++at) open[kFirstOpenSize + at] = call.open_size(at);
  const Step& step = call.function.steps[0];
  auto** data = static_cast<std::byte**>(alloca(sizeof(std::byte*) * (call.widest_step() + 1)));
  call.locate(step, nullptr, nullptr, data);
  data[step.places.count] = reinterpret_cast<std::byte*>(open);
  CpuCall query{.data = data};
  open[kIsQuery] = 1;
  entry_of(variant.kernels[0])(&query);
  open[kIsQuery] = 0;
  scratch = {open[kSharedBytes], open[kThreadBytes]};
  if (open[kRefusal] == 0) return 0;
  const Refusal& refusal = call.function.refusals[open[kRefusal] - 1];
  return call.fail(static_cast<Code>(refusal.code), "%s", refusal.message.begin());
}

/// `memory` holds the arena, the shared scratch and then each thread's.
int run_steps(const Call& call, const Variant& variant, int64_t* open, ScratchSizes sizes, Parallelism parallelism,
              std::byte* memory) {
  auto** data = static_cast<std::byte**>(alloca(sizeof(std::byte*) * (call.widest_step() + 1)));
  std::byte* scratch = memory + aligned_size(call.function.arena_bytes);
  KernelCall record{{share_turns, note_failure, data, scratch, 0, has_failed},
                    &call.context,
                    parallelism,
                    scratch + aligned_size(sizes.shared_bytes),
                    aligned_size(sizes.thread_bytes),
                    {}};
  const DefaultFloatMode float_mode;
  for (const Step& step : call.function.steps) {
    const Kernel& kernel = variant.kernels[step.kernel];
    call.locate(step, memory, tilewright_constants, data);
    data[step.places.count] = reinterpret_cast<std::byte*>(open);
    entry_of(kernel)(&record);
    if (record.failed.load(std::memory_order_relaxed) != 0) return call.fail_index(step, kernel, record.failure);
  }
  return 0;
}

Parallelism choose_parallelism(const Call& call, DefaultPool& pool) {
  const Context& context = call.context;
  if (context.threads == 1 || (context.threads > 1 && context.parallel_for != nullptr)) return {context.threads};
  if (context.parallel_for == nullptr && !pool.enter()) return {};
  const int cores = default_cores();
  return {context.threads > 0 ? context.threads : std::min(cores, static_cast<int>(call.function.most_threads)), cores};
}

}  // namespace

int run(const Call& call) {
  const Context& context = call.context;
  if (context.threads < 0 || context.threads > kMaxThreads) {
    return call.fail(Code::Limit, "the number of threads must be from 0 to %d, not %d", kMaxThreads, context.threads);
  }
  const List<Variant>& variants = call.function.variants;
  const uint64_t features = present_features();
  const Variant* variant =
      std::ranges::find_if(variants, [&](const Variant& one) { return (one.features & ~features) == 0; });
  if (variant == variants.end()) {
    return call.fail(Code::Device, "this processor cannot run %s; build for a lower level",
                     call.function.targets.begin());
  }

  auto* open =
      static_cast<int64_t*>(alloca(sizeof(int64_t) * static_cast<size_t>(kFirstOpenSize + call.function.open_sizes)));
  ScratchSizes scratch;
  if (const int status = measure_scratch(call, *variant, open, scratch)) return status;
  if (const int status = call.check_tensors()) return status;

  DefaultPool pool;
  const Parallelism parallelism = choose_parallelism(call, pool);
  const int64_t needed =
      saturating_add(saturating_add(aligned_size(call.function.arena_bytes), aligned_size(scratch.shared_bytes)),
                     saturating_mul(aligned_size(scratch.thread_bytes), parallelism.threads));
  if (needed == 0) return run_steps(call, *variant, open, scratch, parallelism, nullptr);
  const int64_t bytes = saturating_add(needed, kAlignment);
  const bool is_callers = context.allocate != nullptr;
  void* memory = is_callers ? context.allocate(context.user, bytes) : pool.allocate(bytes);
  if (memory == nullptr)
    return call.fail(Code::Resources, "cannot allocate %" PRId64 " bytes for intermediate tensors", bytes);
  const int status = run_steps(call, *variant, open, scratch, parallelism, align_up(memory, kAlignment));
  if (is_callers && context.deallocate != nullptr) context.deallocate(context.user, memory);
  return status;
}

}  // namespace tw::exported
