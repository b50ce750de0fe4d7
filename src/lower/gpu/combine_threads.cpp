#include "lower/gpu/combine_threads.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "expr/simplify.h"
#include "support/integer.h"
#include "tile/neutral_element.h"

namespace tw {
namespace {

/// Up to this many parts are read sooner by each thread than shared among the lanes and exchanged again.
constexpr int64_t kMostPartsReadAlone = 8;
/// Without warps the parts meet in a tree, in which a thread reads this many for each barrier.
constexpr int64_t kPartsPerLevel = 16;

}  // namespace

ThreadCombiner::ThreadCombiner(std::vector<ThreadDigit> digits, const KernelBuilder& builder)
    : thread_(builder.thread()), has_warps_(builder.context().gpu.has_warps()), group_(thread_) {
  std::ranges::sort(digits, std::greater<>(), &ThreadDigit::stride);
  for (const auto& [stride, count] : digits) {
    const bool is_in_bits = has_warps_ && stride < kWarpThreads && std::has_single_bit(static_cast<uint64_t>(stride));
    const int64_t near = is_in_bits ? std::gcd(count, kWarpThreads / stride) : 1;
    if (near > 1) in_warp_.push_back({.stride = stride, .count = near});
    if (near < count) across_warps_.push_back({.stride = stride * near, .count = count / near});
    group_ = simplify(floor_div(group_, stride * count) * stride + floor_mod(group_, stride));
  }
}

int64_t ThreadCombiner::shared_elements() const {
  return across_warps_.empty() ? 0 : count_threads(across_warps_) * (group_->range.highest + 1);
}

Expr ThreadCombiner::number_in(const std::vector<ThreadDigit>& digits) const {
  Expr number = index_constant(0);
  for (const ThreadDigit& digit : digits) number = number * digit.count + digit.of(thread_);
  return simplify(number);
}

void ThreadCombiner::exchange(KernelBuilder& builder, ReduceKind kind, const Buffer& totals) const {
  if (in_warp_.empty()) return;
  builder.unrolled("result", element_count(totals), [&](const Expr& result) {
    Expr total = builder.evaluate(element(totals, result));
    for (const ThreadDigit& digit : in_warp_) {
      for (int64_t step = digit.count / 2; step > 0; step /= 2) {
        const Var other = make_var("t", total.type());
        builder.add({LaneExchange{.var = other, .value = total, .mask = static_cast<int>(step * digit.stride)}});
        total = builder.evaluate(call(combiner_of(kind), {total, other}));
      }
    }
    builder.store(element(totals, result), total);
  });
}

Expr ThreadCombiner::place(const Buffer& shared, const Expr& result, const Expr& part) const {
  const int64_t parts = count_threads(across_warps_);
  const int64_t groups = group_->range.highest + 1;
  // Neighbouring threads keep to different banks.
  const bool parts_are_neighbours = across_warps_.back().stride == 1 && !has_warps_;
  return element(shared, parts_are_neighbours ? (result * groups + group_) * parts + part
                                              : (result * parts + part) * groups + group_);
}

void ThreadCombiner::gather(KernelBuilder& builder, ReduceKind kind, const Buffer& totals, const Buffer& shared,
                            const Expr& first, int64_t step, int64_t end) const {
  builder.unrolled("result", element_count(totals), [&](const Expr& result) {
    const Expr total = element(totals, result);
    builder.store(total, neutral_element(kind, totals->type));
    builder.repeat("part", index_constant(ceil_div(end, step)), [&](const Expr& turn) {
      const Expr part = simplify(turn * step + first);
      builder.branch(simplify(less(part, index_constant(end))), [&] {
        builder.store(total, builder.evaluate(call(combiner_of(kind), {total, place(shared, result, part)})));
      });
    });
  });
}

void ThreadCombiner::emit(KernelBuilder& builder, ReduceKind kind, const Buffer& totals, const Buffer& shared,
                          const Expr& active, const Expr& asking) const {
  exchange(builder, kind, totals);
  if (across_warps_.empty()) return;
  const Expr own = number_in(across_warps_);
  const auto publish = [&] {
    builder.unrolled("result", element_count(totals), [&](const Expr& result) {
      builder.store(place(shared, result, own), builder.evaluate(element(totals, result)));
    });
  };
  const Expr lane = number_in(in_warp_);
  builder.branch(simplify(both(active, equal(lane, index_constant(0)))), publish);
  builder.barrier();

  int64_t parts = count_threads(across_warps_);
  while (!has_warps_ && parts > kPartsPerLevel) {
    const int64_t fewer = ceil_div(parts, kPartsPerLevel);
    builder.branch(simplify(both(active, less(own, index_constant(fewer)))), [&] {
      gather(builder, kind, totals, shared, own, fewer, parts);
      publish();
    });
    builder.barrier();
    parts = fewer;
  }

  const int64_t readers = parts > kMostPartsReadAlone ? count_threads(in_warp_) : 1;
  builder.branch(readers > 1 ? active : asking, [&] {
    gather(builder, kind, totals, shared, readers > 1 ? lane : index_constant(0), readers, parts);
  });
  if (readers > 1) exchange(builder, kind, totals);
}

}  // namespace tw
