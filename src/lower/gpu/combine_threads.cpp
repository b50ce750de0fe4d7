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

}  // namespace

ThreadCombiner::ThreadCombiner(std::vector<ThreadDigit> digits, const Var& thread) : thread_(thread), group_(thread) {
  std::ranges::sort(digits, std::greater<>(), &ThreadDigit::stride);
  for (const auto& [stride, count] : digits) {
    const bool is_in_bits = stride < kWarpThreads && std::has_single_bit(static_cast<uint64_t>(stride));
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

void ThreadCombiner::emit(KernelBuilder& builder, ReduceKind kind, const Buffer& totals, const Buffer& shared,
                          const Expr& active, const Expr& asking) const {
  exchange(builder, kind, totals);
  if (across_warps_.empty()) return;
  const int64_t parts = count_threads(across_warps_);
  const int64_t groups = group_->range.highest + 1;
  const auto place = [&](const Expr& result, const Expr& part) {
    return element(shared, (result * parts + part) * groups + group_);
  };
  const auto for_each_result = [&](const std::function<void(const Expr&)>& body) {
    builder.unrolled("result", element_count(totals), body);
  };
  const Expr lane = number_in(in_warp_);
  builder.branch(simplify(both(active, equal(lane, index_constant(0)))), [&] {
    for_each_result([&](const Expr& result) {
      builder.store(place(result, number_in(across_warps_)), builder.evaluate(element(totals, result)));
    });
  });
  builder.barrier();

  const int64_t readers = parts > kMostPartsReadAlone ? count_threads(in_warp_) : 1;
  builder.branch(readers > 1 ? active : asking, [&] {
    for_each_result([&](const Expr& result) {
      const Expr total = element(totals, result);
      builder.store(total, neutral_element(kind, totals->type));
      const auto add_part = [&](const Expr& turn) {
        const Expr part = readers > 1 ? turn * readers + lane : turn;
        builder.branch(simplify(less(part, index_constant(parts))), [&] {
          builder.store(total, builder.evaluate(call(combiner_of(kind), {total, place(result, part)})));
        });
      };
      builder.repeat("part", index_constant(ceil_div(parts, readers)), add_part);
    });
  });
  if (readers > 1) exchange(builder, kind, totals);
}

}  // namespace tw
