#pragma once

#include <array>
#include <set>
#include <utility>
#include <vector>

#include "lower/ascend/buffer_plan.h"

namespace tw::ascend {

/// A `set_flag` and its `wait_flag`, which stand in one block.
struct Flag {
  Pipe from = Pipe::S;
  Pipe to = Pipe::S;
  Piece* set_after = nullptr;
  Piece* wait_before = nullptr;
  int distance = 0;             // in turns of the block, from the set to its wait; such a flag starts raised
  const Piece* loop = nullptr;  // whose body the block is
  std::array<int, 2> ids{};     // for each side of that loop
  bool drains = false;          // no id was left, so all pipes stop where it would wait
};

struct Synchronized {
  const std::vector<Piece>& pieces;
  const BufferPlan& plan;
  bool orders_global_memory = false;
  const std::vector<Flag>& flags;
};

// A rehearsal follows each pipe's clock through a few turns of every loop, as no flag spans more than two. Each piece
// is taken to run, and to touch all of its buffers. Loops whose counts vary are tried in four patterns and not in every
// mix, so it is no proof; the simulator checks the counts that a kernel really has.

/// Whether the flags order all that two pipes share, and each set follows the last wait on its id.
bool is_ordered(const Synchronized& program);

/// The pieces that need a barrier before them, since a pipe overlaps its own instructions.
std::set<std::pair<const Piece*, Pipe>> find_barriers(const Synchronized& program);

}  // namespace tw::ascend
