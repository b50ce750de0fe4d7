#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>

#include "runtime/float_mode.h"
#include "runtime/thread_pool.h"
#include "support/integer.h"
#include "target/target.h"

// How the turns of a parallel loop are shared among threads, whoever owns those. Exported libraries hold this too.
namespace tw {

/// The batches that remain of one thread's share. Its owner takes from the front, and the others from the back.
class Share {
 public:
  void assign(uint64_t begin, uint64_t end) { range_.store(begin | (end << 32U), std::memory_order_relaxed); }

  std::optional<int64_t> take(bool from_front) {
    uint64_t range = range_.load(std::memory_order_relaxed);
    while (true) {
      const uint64_t begin = range & UINT32_MAX;
      const uint64_t end = range >> 32U;
      if (begin == end) return std::nullopt;
      const uint64_t rest = from_front ? range + 1 : range - (uint64_t{1} << 32U);
      if (range_.compare_exchange_weak(range, rest, std::memory_order_relaxed)) return from_front ? begin : end - 1;
    }
  }

 private:
  std::atomic<uint64_t> range_ = 0;
};

/// Each thread starts on a contiguous share, the same one at each call, whose data its core may still hold. It then
/// helps with the others.
class SharedTurns {
 public:
  SharedTurns() = default;
  SharedTurns(int64_t turns, int shares, TurnRange body, void* context)
      : body_(body),
        context_(context),
        turns_(turns),
        batch_turns_(ceil_div(turns, kBatchesPerShare * shares)),
        shares_(shares) {}

  /// `share_of` gives the Share of each number below `shares`.
  template <typename ShareOf>
  void deal(const ShareOf& share_of) const {
    const int64_t batches = ceil_div(turns_, batch_turns_);
    const auto start_of = [&](int owner) { return ceil_div(batches * owner, shares_); };
    for (int owner = 0; owner < shares_; ++owner) share_of(owner).assign(start_of(owner), start_of(owner + 1));
  }

  /// Returns once every turn has been taken.
  template <typename ShareOf>
  void work(int slot, const ShareOf& share_of) const {
    for (int step = 0; step < shares_; ++step) {
      Share& share = share_of((slot + step) % shares_);
      while (const std::optional<int64_t> batch = share.take(step == 0)) {
        const int64_t begin = *batch * batch_turns_;
        body_(context_, begin, begin + std::min(batch_turns_, turns_ - begin), slot);
      }
    }
  }

 private:
  // Turns go in batches when a share has more than this, so that tiny ones do not each pay for an atomic.
  static constexpr int64_t kBatchesPerShare = 128;

  TurnRange body_ = nullptr;
  void* context_ = nullptr;
  int64_t turns_ = 0;
  int64_t batch_turns_ = 1;
  int shares_ = 0;
};

/// A loop for threads that are not the pool's. They may work on it in any order, or one after another.
class GuestLoop {
 public:
  GuestLoop(int64_t turns, int slots, TurnRange body, void* context)
      : turns_(turns, std::min(slots, kMostShares), body, context), slots_(slots) {
    turns_.deal([this](int owner) -> Share& { return shares_[owner]; });
  }

  /// A thread past the loop's slots does nothing.
  void work(int slot) {
    if (slot >= slots_) return;
    const DefaultFloatMode float_mode;
    turns_.work(slot, [this](int owner) -> Share& { return shares_[owner]; });
  }

 private:
  static constexpr int kMostShares = 64;
  struct alignas(kCacheLineBytes) LoneShare : Share {};

  SharedTurns turns_;
  int slots_;
  std::array<LoneShare, kMostShares> shares_;
};

}  // namespace tw
