#pragma once

#include <vector>

#include "target/target.h"
#include "tile/tile_ir.h"

namespace tw {

/// The part of a thread's number that places it along one axis.
struct ThreadDigit {
  int64_t stride = 1;
  int64_t count = 1;

  [[nodiscard]] Expr of(const Expr& thread) const;
  bool operator==(const ThreadDigit&) const = default;
};

/// How the threads share an axis. In each turn they take `vectors` times one vector each, side by side.
struct AxisShare {
  ThreadDigit digit;
  int64_t lanes = 1;
  int64_t vectors = 1;

  [[nodiscard]] int64_t slots() const { return lanes * vectors; }
  [[nodiscard]] int64_t points_per_turn() const { return slots() * digit.count; }
  bool operator==(const AxisShare&) const = default;
};

/// One for each axis of an operation.
using ThreadMap = std::vector<AxisShare>;

/// Numbers the threads with the last axis fastest.
ThreadMap map_threads(const TileOp& op);
/// The digits of the axes that have several threads: of the Reduce ones, or of the others.
std::vector<ThreadDigit> digits_of(const TileOp& op, const ThreadMap& map, bool reduced);
/// The threads that differ in these digits.
int64_t count_threads(const std::vector<ThreadDigit>& digits);
/// Whether these are the digits of one mixed-radix numbering of at most `threads` threads.
bool are_separate(std::vector<ThreadDigit> digits, int64_t threads);
/// Whether `thread` is the first of all those that agree with it in these digits.
Expr is_first_with(std::vector<ThreadDigit> digits, const Expr& thread);

/// A loop that is bound to threads, and those directly inside it that are.
std::vector<const TileLoop*> bound_nest(const TileLoop& outermost);
/// The threads that a block needs to run `body`. Refuses what only a matrix launch can do.
int count_block_threads(const TileBlock& body, const GpuDescription& gpu);

}  // namespace tw
